#include "data/remote/digest.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/evp.h>

#include <memory>
#include <vector>

#include "data/storage/files.h"

namespace trainyard::remote {
namespace {

class Hasher {
 public:
  Hasher(Digest kind, std::uintmax_t bytes) {
    EVP_DigestInit(hash_.get(), kind == Digest::kMd5      ? EVP_md5()
                                : kind == Digest::kSha256 ? EVP_sha256()
                                                          : EVP_sha1());
    if (kind == Digest::kGitBlob) add(fmt::format("blob {}", bytes) + '\0');
  }

  void add(std::string_view bytes) { EVP_DigestUpdate(hash_.get(), bytes.data(), bytes.size()); }

  std::string finish() {
    std::vector<unsigned char> digest(EVP_MD_CTX_size(hash_.get()));
    EVP_DigestFinal(hash_.get(), digest.data(), nullptr);
    return fmt::format("{:02x}", fmt::join(digest, ""));
  }

 private:
  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> hash_{EVP_MD_CTX_new(), EVP_MD_CTX_free};
};

}  // namespace

std::string digest_of_bytes(Digest kind, std::string_view bytes) {
  Hasher hasher(kind, bytes.size());
  hasher.add(bytes);
  return hasher.finish();
}

std::string digest_of_file(Digest kind, const std::filesystem::path& file) {
  Hasher hasher(kind, std::filesystem::file_size(file));
  data::File input = data::File::for_reading(file);
  for (std::string block = input.read_block(); !block.empty(); block = input.read_block())
    hasher.add(block);
  return hasher.finish();
}

}  // namespace trainyard::remote
