#include "data/shards/shard_file.h"

#include <hdf5.h>

#include <algorithm>
#include <bit>
#include <stdexcept>
#include <vector>

#include "data/storage/stored_json.h"

namespace trainyard::data {
namespace {

static_assert(std::endian::native == std::endian::little);

struct Hdf5Failure {};

template <class Result>
Result checked(Result result) {
  if (result < 0) throw Hdf5Failure{};
  return result;
}

class Handle {
 public:
  Handle(hid_t id) : id_(checked(id)) {}  // NOLINT(google-explicit-constructor)
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() { H5Idec_ref(id_); }
  hid_t operator*() const { return id_; }

 private:
  hid_t id_;
};

// Shards never change, and cluster file systems often have no locks.
hid_t access_without_locks() {
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);  // failures are reported once, by us
  const hid_t access = checked(H5Pcreate(H5P_FILE_ACCESS));
  checked(H5Pset_file_locking(access, false, true));
  return access;
}

template <class T>
void write_dataset(hid_t file, const char* name, hid_t stored, hid_t given,
                   std::span<const T> values) {
  const hsize_t size = values.size();
  const Handle space = H5Screate_simple(1, &size, nullptr);
  const Handle creation = H5Pcreate(H5P_DATASET_CREATE);
  checked(H5Pset_obj_track_times(*creation, false));
  const Handle dataset =
      H5Dcreate2(file, name, stored, *space, H5P_DEFAULT, *creation, H5P_DEFAULT);
  if (size > 0) checked(H5Dwrite(*dataset, given, H5S_ALL, H5S_ALL, H5P_DEFAULT, values.data()));
}

void write_attribute(hid_t file, const char* name, std::int64_t value) {
  const Handle space = H5Screate(H5S_SCALAR);
  const Handle attribute = H5Acreate2(file, name, H5T_STD_I64LE, *space, H5P_DEFAULT, H5P_DEFAULT);
  checked(H5Awrite(*attribute, H5T_NATIVE_INT64, &value));
}

// In memory: HDF5 cannot close a file on a full disk, and crashes over it at exit.
std::string image_of(const ShardContent& content) {
  constexpr std::size_t kGrowthBytes = 1U << 20U;
  const Handle access = access_without_locks();
  checked(H5Pset_fapl_core(*access, kGrowthBytes, /*backing_store=*/false));
  const Handle file = H5Fcreate("/dev/null/shard", H5F_ACC_EXCL, H5P_DEFAULT, *access);
  write_attribute(*file, "format_version", kShardVersion);
  write_attribute(*file, "vocabulary", content.vocabulary);
  write_attribute(*file, "end_of_text", content.end_of_text);
  write_dataset(*file, "tokens", content.vocabulary <= 65536 ? H5T_STD_U16LE : H5T_STD_U32LE,
                H5T_NATIVE_INT32, content.tokens);
  write_dataset(*file, "document_offsets", H5T_STD_U64LE, H5T_NATIVE_UINT64,
                content.document_offsets);
  if (!content.is_target.empty())
    write_dataset(*file, "is_target", H5T_STD_U8LE, H5T_NATIVE_UINT8, content.is_target);
  checked(H5Fflush(*file, H5F_SCOPE_GLOBAL));
  std::string image(checked(H5Fget_file_image(*file, nullptr, 0)), '\0');
  checked(H5Fget_file_image(*file, image.data(), image.size()));
  return image;
}

ShardReader::Array locate(hid_t shard, const char* name) {
  const Handle dataset = H5Dopen2(shard, name, H5P_DEFAULT);
  const Handle type = H5Dget_type(*dataset);
  const Handle space = H5Dget_space(*dataset);
  const ShardReader::Array array{H5Dget_offset(*dataset), H5Tget_size(*type),
                                 checked(H5Sget_simple_extent_npoints(*space))};
  if (array.size > 0 && array.offset == HADDR_UNDEF) throw Hdf5Failure{};
  return array;
}

}  // namespace

void write_shard(const std::filesystem::path& file, const ShardContent& content) {
  try {
    write_atomically(file, image_of(content));
  } catch (const Hdf5Failure&) {
    throw std::runtime_error("HDF5 could not build " + file.string());
  }
}

ShardReader::ShardReader(const std::filesystem::path& file) : file_(File::for_reading(file)) {
  try {
    const Handle access = access_without_locks();
    const Handle shard = H5Fopen(file.c_str(), H5F_ACC_RDONLY, *access);
    tokens_ = locate(*shard, "tokens");
    documents_ = locate(*shard, "document_offsets");
    if (checked(H5Lexists(*shard, "is_target", H5P_DEFAULT)) > 0)
      mask_ = locate(*shard, "is_target");
    if ((tokens_.item_bytes != 2 && tokens_.item_bytes != 4) || documents_.size > tokens_.size ||
        (has_mask() && mask_.size != tokens_.size)) {
      throw Hdf5Failure{};
    }
  } catch (const Hdf5Failure&) {
    throw DamagedFile(file.string() + ": is not a whole shard");
  }
}

void ShardReader::read(std::int64_t first, std::span<Token> into) const {
  const std::uint64_t offset = tokens_.offset + (first * tokens_.item_bytes);
  if (tokens_.item_bytes == sizeof(Token)) {
    file_.read_at(offset, std::as_writable_bytes(into));
  } else {
    std::vector<std::uint16_t> narrow(into.size());
    file_.read_at(offset, std::as_writable_bytes(std::span(narrow)));
    std::ranges::copy(narrow, into.begin());
  }
}

void ShardReader::read_mask(std::int64_t first, std::span<std::uint8_t> into) const {
  file_.read_at(mask_.offset + first, std::as_writable_bytes(into));
}

std::vector<std::uint64_t> ShardReader::document_offsets() const {
  std::vector<std::uint64_t> offsets(documents_.size);
  file_.read_at(documents_.offset, std::as_writable_bytes(std::span(offsets)));
  return offsets;
}

}  // namespace trainyard::data
