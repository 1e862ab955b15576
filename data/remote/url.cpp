#include "data/remote/url.h"

#include <fnmatch.h>

#include <utility>

#include "data/text/regex.h"

namespace trainyard::remote {
namespace {

std::pair<std::string, std::string_view> split_first(std::string_view path) {
  const std::size_t slash = path.find('/');
  return {std::string(path.substr(0, slash)),
          slash == std::string_view::npos ? "" : path.substr(slash + 1)};
}

}  // namespace

bool is_url(std::string_view text) {
  static const data::Regex scheme("[A-Za-z][A-Za-z0-9+]*");
  const std::size_t end = text.find("://");
  return end != std::string_view::npos && scheme.matches(text.substr(0, end));
}

std::string problem_with_url(const std::string& url) {
  const auto is = [&](const char* pattern) { return data::Regex(pattern).matches(url); };
  if (is(R"((?s)(s3|https?)://[^/]*@.*)") ||
      is(R"((?si)https?://[^?]*\?(.*&)?[^=&]*(sig|token|key|secret|pass|credential|auth)[^=&]*=.*)"))
    return "holds a password, token or signature, which would be written into the run folder; use "
           "s3:// or hf://datasets/ with their variables, or download the file";
  if (url.starts_with("s3://"))
    return is(R"(s3://[\w.-]+(/.*)?)") ? "" : "must be like s3://bucket/folder";
  if (url.starts_with("hf://")) {
    return is(R"(hf://datasets/[\w.-]+/[\w.-]+([@/].*)?)")
               ? ""
               : "must be like hf://datasets/owner/name/data/train-*.parquet";
  }
  if (!is("https?://.+"))
    return "has a scheme other than s3://, hf://datasets/ and https://; other stores that speak S3 "
           "take AWS_ENDPOINT_URL";
  if (is(R"([^?]*\*.*)")) return "has a wildcard, but a web server has no listing; name each file";
  if (is(R"(https://(huggingface\.co|github\.com)/.*/(blob|tree)/.*)"))
    return "is the web page of a file, not the file; use hf://datasets/owner/name/path, or the "
           "page's link to the raw file";
  return "";
}

S3Url::S3Url(const std::string& url) {
  const auto [name, rest] = split_first(std::string_view(url).substr(url.find("//") + 2));
  bucket = name;
  key = rest.substr(0, rest.find_last_not_of('/') + 1);
}

bool matches_glob(std::string_view pattern, std::string_view path) {
  if (path.empty()) return pattern.empty();
  const auto [name, further] = split_first(path);
  const auto [glob, rest] = split_first(pattern);
  if (pattern.empty() || glob == "**")
    return (!rest.empty() && matches_glob(rest, path)) ||
           (!name.starts_with('.') && matches_glob(rest.empty() ? rest : pattern, further));
  return (glob == name || fnmatch(glob.c_str(), name.c_str(), FNM_PERIOD) == 0) &&
         matches_glob(rest, further);
}

std::string literal_start(const std::string& pattern) {
  return pattern.substr(0, pattern.find_first_of("*?["));
}

}  // namespace trainyard::remote
