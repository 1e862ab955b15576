#include "data/corpus/archives.h"

#include <archive.h>
#include <archive_entry.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <clocale>
#include <memory>
#include <stdexcept>

#include "data/corpus/decompress.h"
#include "data/storage/files.h"

namespace trainyard::data {
namespace {

class ArchiveReader {
 public:
  ArchiveReader(const std::filesystem::path& file, bool is_one_stream) : file_(file) {
    constexpr std::size_t kReadBytes = 1U << 18U;
    archive* reader = reader_.get();
    archive_read_support_filter_xz(reader);
    archive_read_support_filter_bzip2(reader);
    if (is_one_stream) {
      archive_read_support_format_raw(reader);
      archive_read_support_format_empty(reader);
    } else {
      archive_read_support_filter_gzip(reader);
      archive_read_support_filter_zstd(reader);
      archive_read_support_format_tar(reader);
      archive_read_support_format_zip(reader);
    }
    if (archive_read_open_filename(reader, file.c_str(), kReadBytes) != ARCHIVE_OK) refuse();
  }

  // Null after the last.
  archive_entry* next() {
    // In the C locale, libarchive loses each name that is not ASCII.
    static locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    locale_t usual = uselocale(utf8);
    archive_entry* entry = nullptr;
    const int status = archive_read_next_header(reader_.get(), &entry);
    uselocale(usual);
    if (status == ARCHIVE_EOF) return nullptr;
    if (status != ARCHIVE_OK) refuse();
    return entry;
  }

  void read_entry(const BlockSink& sink) {
    for (la_ssize_t count = 0;
         (count = archive_read_data(reader_.get(), block_.data(), block_.size())) != 0;) {
      if (count < 0) refuse();
      sink({block_.data(), static_cast<std::size_t>(count)});
    }
  }

 private:
  [[noreturn]] void refuse() const {
    const char* cause = archive_error_string(reader_.get());
    throw std::invalid_argument(
        fmt::format("{}: cannot be unpacked ({}); copy the file again, or unpack it yourself",
                    file_.string(), cause == nullptr ? "it is damaged" : cause));
  }

  std::filesystem::path file_;
  std::unique_ptr<archive, int (*)(archive*)> reader_{archive_read_new(), archive_read_free};
  std::string block_ = std::string(1U << 18U, '\0');
};

bool is_hidden(const std::filesystem::path& member) {
  return std::ranges::any_of(member, [](const std::string& name) {
    return (name.starts_with('.') && name != "." && name != "..") || name == "__MACOSX";
  });
}

}  // namespace

bool is_named_as_archive(const std::filesystem::path& file) {
  constexpr std::array kExtensions{"zip", "tar", "tgz", "txz", "tbz", "tbz2"};
  return std::ranges::count(kExtensions, lower_extension(file)) > 0 ||
         lower_extension(file.stem()) == "tar";
}

void for_each_member(const TextFile& archive, const std::function<void(const TextFile&)>& use) {
  const std::string start = File::for_reading(archive.location()).read_block();
  refuse_lfs_pointer(archive.path(), start);
  // libarchive ignores gzip's checksum.
  if (is_gzip(start)) read_decompressed(archive.location(), [](std::string_view) {});
  ArchiveReader reader(archive.location(), /*is_one_stream=*/false);
  while (archive_entry* entry = reader.next()) {
    const char* name = archive_entry_pathname(entry);
    const std::filesystem::path member = name == nullptr ? "" : name;
    if (archive_entry_filetype(entry) != AE_IFREG || is_hidden(member)) continue;
    File copy = File::temporary();
    reader.read_entry([&](std::string_view block) { copy.append(block); });
    use(TextFile(archive.path() / member.lexically_normal().relative_path(), archive.decoding(),
                 fmt::format("/proc/self/fd/{}", copy.descriptor())));
  }
}

void read_with_libarchive(const std::filesystem::path& file, const BlockSink& sink) {
  ArchiveReader reader(file, /*is_one_stream=*/true);
  if (reader.next() != nullptr) reader.read_entry(sink);
}

}  // namespace trainyard::data
