#include "data/hub/dataset.h"

#include <fmt/format.h>

#include "data/hub/client.h"
#include "data/remote/url.h"
#include "data/text/log_once.h"
#include "data/text/regex.h"

namespace trainyard::hub {
namespace {

using Json = nlohmann::json;

std::string first_group(const char* pattern, std::string_view text) {
  std::string found;
  data::Regex(pattern).for_each_match(
      text, [&](std::string_view, std::string_view group) { found = group; });
  return found;
}

// A revision has a slash only as %2F, but for the hub's own refs.
struct DatasetUrl {
  explicit DatasetUrl(const std::string& url)
      : root(first_group(R"(\A(hf://datasets/[^/]+/[^/@]+(?:@(?:refs/(?:convert|pr)/)?[^/]+)?))",
                         url)),
        name(first_group(R"(\Ahf://datasets/([^@]+))", root)),
        revision(remote::url_unescaped(first_group("@(.+)", root))),
        path(first_group(R"(\A/+(.*?)/*\z)", url.substr(root.size()))) {
    if (revision.empty()) revision = "main";
    if (revision == "~parquet") revision = "refs/convert/parquet";
  }

  std::string root;
  std::string name;
  std::string revision;
  std::string path;
};

std::string find_commit(const Client& client, const DatasetUrl& url, int attempts) {
  const remote::Response answer =
      client.get(fmt::format("{}/api/datasets/{}/revision/{}", client.endpoint(), url.name,
                             remote::url_escaped(url.revision)),
                 attempts);
  if (!answer.is_ok())
    throw Refusal(fmt::format("{} has no dataset {} with the revision {}", client.endpoint(),
                              url.name, url.revision));
  return Json::parse(answer.body).at("sha");
}

// Without its card, which a search of the whole repository would otherwise train on.
remote::Versions list_tree(const Client& client, const DatasetUrl& url, const std::string& commit) {
  const std::string folder = std::filesystem::path(remote::literal_start(url.path)).parent_path();
  std::string page =
      fmt::format("{}/api/datasets/{}/tree/{}{}{}?recursive=true", client.endpoint(), url.name,
                  commit, folder.empty() ? "" : "/", remote::url_escaped(folder));
  remote::Versions found;
  while (!page.empty()) {
    const remote::Response answer = client.get(page, remote::kAttempts);
    if (!answer.is_ok() && found.empty()) break;  // there is no such folder
    if (!answer.is_ok()) throw NetworkFailure("the listing breaks off");
    for (const Json& entry : Json::parse(answer.body)) {
      const std::string path = entry.at("path");
      if (entry.at("type") != "file" || !remote::matches_glob(url.path, path) ||
          (path == "README.md" && url.path != path))
        continue;
      const Json& file = entry.value("lfs", Json()).is_object() ? entry["lfs"] : entry;
      found.push_back({url.root + "/" + path, file.at("oid"), file.at("size"), commit});
    }
    page = first_group(R"(<([^>]+)>; *rel="next")", answer.header("link"));
  }
  return found;
}

}  // namespace

remote::Versions list_dataset(const std::string& text, int attempts) {
  if (is_offline()) throw Refusal("HF_HUB_OFFLINE forbids asking the hub");
  const DatasetUrl url(text);
  const Client client;
  remote::Versions found;
  try {
    found = list_tree(client, url, find_commit(client, url, attempts));
  } catch (const Json::exception&) {
    throw Refusal("the answer is not that of a hub; check HF_ENDPOINT");
  }
  for (const remote::Version& file : found) {
    if (url.revision.starts_with("refs/convert/") &&
        file.url.find("/partial-") != std::string::npos)
      warn_once(text + ": the hub's conversion to Parquet holds only the first 5 GB of this split");
  }
  return found;
}

void download_from_dataset(const remote::Version& version, const std::filesystem::path& partial,
                           const remote::BytesDone& progress) {
  if (is_offline()) throw Refusal("HF_HUB_OFFLINE forbids a download");
  const DatasetUrl url(version.url);
  const Client client;
  client.download({fmt::format("{}/datasets/{}/resolve/{}/{}", client.endpoint(), url.name,
                               version.commit, remote::path_escaped(url.path)),
                   version.commit, version.tag, version.bytes},
                  partial, progress);
}

}  // namespace trainyard::hub
