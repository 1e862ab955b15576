#pragma once

#include "data/remote/sources.h"

// Files of a dataset on the hub, by URLs like hf://datasets/owner/name@revision/data/*.parquet.
namespace trainyard::hub {

remote::Versions list_dataset(const std::string& url, int attempts);
void download_from_dataset(const remote::Version& version, const std::filesystem::path& partial,
                           const remote::BytesDone& progress);

}  // namespace trainyard::hub
