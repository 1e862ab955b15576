#pragma once

#include <string>
#include <string_view>

// The URLs that stand for data: s3://, hf://datasets/, https:// and http://.
namespace trainyard::remote {

// Of any scheme.
bool is_url(std::string_view text);
// What is wrong with it as a name for data, without the URL itself. Empty if nothing is.
std::string problem_with_url(const std::string& url);

struct S3Url {
  explicit S3Url(const std::string& url);

  std::string bucket;
  std::string key;  // without a slash at either end
};

// As for local files: `*`, `?` and `[...]` stay within a name, `**` is any folders, a folder stands
// for all beneath it, and a hidden name must be spelled out.
bool matches_glob(std::string_view pattern, std::string_view path);
// Up to the first wildcard.
std::string literal_start(const std::string& pattern);

}  // namespace trainyard::remote
