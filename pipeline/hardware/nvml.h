#pragma once

#include <cstdint>
#include <optional>

namespace trainyard::hardware {

// This process's memory on the GPU at that PCI address, from the driver's management library.
std::optional<std::int64_t> nvml_process_bytes(const char* pci_bus_id);

}  // namespace trainyard::hardware
