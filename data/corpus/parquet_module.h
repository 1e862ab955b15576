#pragma once

#include <filesystem>
#include <functional>
#include <nlohmann/json_fwd.hpp>

// Arrow is 50 MB of libraries, so only a launch that meets a Parquet file loads the module that
// links them.
namespace trainyard::data {

constexpr const char* kParquetModule = "libtrainyard_parquet.so";

struct ColumnarFile {
  std::filesystem::path location;
  std::string name;  // for messages
  bool is_arrow;
};

// Each row as an object, with null for the columns that are not wanted. What is wrong with the file
// throws std::invalid_argument with the cause.
extern "C" void trainyard_read_parquet(const ColumnarFile& file,
                                       const std::function<bool(const std::string&)>& is_wanted,
                                       const std::function<void(nlohmann::ordered_json&&)>& sink);

}  // namespace trainyard::data
