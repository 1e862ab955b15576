#include "data/corpus/parquet_records.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <algorithm>

#include "data/corpus/parquet_module.h"
#include "data/storage/files.h"
#include "data/text/utf8.h"

namespace trainyard::data {
namespace {

// It lies beside the program in a build, and among its libraries once installed.
auto* load_parquet_reader(const std::filesystem::path& file) {
  const std::filesystem::path folder =
      std::filesystem::read_symlink("/proc/self/exe").parent_path();
  for (const char* place : {".", "../lib/trainyard"}) {
    const std::filesystem::path module = folder / place / kParquetModule;
    if (!std::filesystem::exists(module)) continue;
    void* library = dlopen(module.c_str(), RTLD_NOW);
    if (library == nullptr)
      throw std::runtime_error(fmt::format("cannot load the Parquet reader: {}", dlerror()));
    return reinterpret_cast<decltype(&trainyard_read_parquet)>(
        dlsym(library, "trainyard_read_parquet"));
  }
  throw std::invalid_argument(
      fmt::format("{}: is Parquet or Arrow, but this build lacks the Arrow library; build with "
                  "scripts/build, or "
                  "convert the file to JSON Lines",
                  file.string()));
}

// Returns whether there was any.
bool replace_invalid_utf8(nlohmann::ordered_json& value) {
  bool replaced = false;
  if (value.is_structured()) {
    for (nlohmann::ordered_json& part : value) replaced |= replace_invalid_utf8(part);
  } else if (value.is_string()) {
    Utf8Stream::Text valid = Utf8Stream().push(value.get_ref<const std::string&>(), true);
    replaced = valid.first_invalid != std::string::npos;
    if (replaced) value = std::move(valid.text);
  }
  return replaced;
}

}  // namespace

void read_parquet_records(const TextFile& file, bool is_arrow, const WantedFields& wanted,
                          const RecordSink& sink) {
  refuse_lfs_pointer(file.path(), File::for_reading(file.location()).read_block());
  const Decoding& decoding = file.decoding();
  std::int64_t row = 0;
  load_parquet_reader(file.path())(
      {file.location(), file.path(), is_arrow},
      [&](const std::string& column) {
        return std::ranges::any_of(wanted,
                                   [&](const WantedField& field) { return field.is_in(column); });
      },
      [&](nlohmann::ordered_json&& fields) {
        Record record{std::move(fields), fmt::format("{}:{}", file.path().string(), ++row)};
        if (!replace_invalid_utf8(record.fields) || decoding.replaces_invalid)
          return sink.take(std::move(record));
        sink.skip(BadRecord(fmt::format(
            "{}: the row holds bytes that are not UTF-8; name a column of text{}", record.origin,
            decoding.has_settings ? R"(, or set data.invalid_utf8 = "replace")" : "")));
      });
}

}  // namespace trainyard::data
