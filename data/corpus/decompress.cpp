#include "data/corpus/decompress.h"

#include <fmt/format.h>
#include <zlib.h>
#include <zstd.h>

#include <memory>
#include <stdexcept>
#include <string>

#include "data/corpus/archives.h"
#include "data/storage/files.h"

namespace trainyard::data {
namespace {

constexpr std::size_t kBlockBytes = std::size_t{1} << 18U;

[[noreturn]] void refuse(const std::filesystem::path& file, std::string_view cause) {
  throw std::invalid_argument(
      fmt::format("{}: the compressed data is damaged or cut short ({}); copy the file again",
                  file.string(), cause));
}

void read_gzip(const std::filesystem::path& file, const BlockSink& sink) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> input(gzopen(file.c_str(), "rbe"), gzclose);
  if (!input) refuse(file, "it cannot be opened");
  gzbuffer(input.get(), kBlockBytes);
  std::string block(kBlockBytes, '\0');
  while (true) {
    const int count = gzread(input.get(), block.data(), kBlockBytes);
    int status = Z_OK;
    gzerror(input.get(), &status);
    if (status != Z_OK) refuse(file, status == Z_BUF_ERROR ? "it ends early" : zError(status));
    if (count <= 0) return;
    sink({block.data(), static_cast<std::size_t>(count)});
  }
}

void read_zstd(const std::filesystem::path& file, const BlockSink& sink) {
  const std::unique_ptr<ZSTD_DCtx, std::size_t (*)(ZSTD_DCtx*)> decoder(ZSTD_createDCtx(),
                                                                        ZSTD_freeDCtx);
  constexpr int kLongestWindowLog = 31;  // as `zstd --long` writes
  ZSTD_DCtx_setParameter(decoder.get(), ZSTD_d_windowLogMax, kLongestWindowLog);
  File input = File::for_reading(file);
  std::string block(kBlockBytes, '\0');
  std::size_t unfinished = 0;
  for (std::string packed = input.read_block(); !packed.empty(); packed = input.read_block()) {
    // zstd holds back a frame's last byte until all of its output has been taken.
    for (ZSTD_inBuffer from{packed.data(), packed.size(), 0}; from.pos < from.size;) {
      ZSTD_outBuffer to{block.data(), block.size(), 0};
      unfinished = ZSTD_decompressStream(decoder.get(), &to, &from);
      if (ZSTD_isError(unfinished) != 0) refuse(file, ZSTD_getErrorName(unfinished));
      if (to.pos > 0) sink({block.data(), to.pos});
    }
  }
  if (unfinished != 0) refuse(file, "it ends early");
}

}  // namespace

bool is_gzip(std::string_view start) { return start.starts_with("\x1F\x8B"); }

bool is_xz_or_bzip2(std::string_view start) {
  return start.starts_with(
             "\xFD"
             "7zXZ") ||
         (start.starts_with("BZh") && start.find("1AY&SY") == 4);
}

void read_decompressed(const std::filesystem::path& file, const BlockSink& sink) {
  File input = File::for_reading(file);
  std::string block = input.read_block();
  if (is_gzip(block)) {
    read_gzip(file, sink);
  } else if (block.starts_with("\x28\xB5\x2F\xFD") || block.starts_with("\x50\x2A\x4D\x18")) {
    read_zstd(file, sink);  // pzstd starts with a frame to skip
  } else if (is_xz_or_bzip2(block)) {
    read_with_libarchive(file, sink);  // not for gzip, whose checksum it ignores, or zstd --long
  } else {
    for (; !block.empty(); block = input.read_block()) sink(block);
  }
}

std::string first_decompressed(const std::filesystem::path& file) {
  struct Enough : std::exception {};
  std::string first;
  try {
    read_decompressed(file, [&](std::string_view block) {
      first += block;
      if (first.size() >= kBlockBytes) throw Enough{};
    });
  } catch (const Enough&) {
    first.resize(kBlockBytes);
  }
  return first;
}

}  // namespace trainyard::data
