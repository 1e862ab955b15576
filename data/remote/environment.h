#pragma once

#include <filesystem>
#include <string>

// Variables as the services' own clients read them. One that is empty counts as unset.
namespace trainyard::remote {

std::string environment(const char* name, const char* second_choice = nullptr);
bool is_switched_on(const char* name, const char* second_choice = nullptr);
std::filesystem::path path_from_environment(const std::filesystem::path& usual, const char* name,
                                            const char* second_choice = nullptr);

}  // namespace trainyard::remote
