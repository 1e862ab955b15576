#include "data/remote/aws_profile.h"

#include <map>
#include <sstream>

#include "data/corpus/text_file.h"
#include "data/remote/environment.h"
#include "data/remote/http.h"
#include "data/text/white_space.h"

namespace trainyard::remote {
namespace {

using Keys = std::map<std::string, std::string>;

// Adds the keys of one section of an INI file, and tells whether there is such a section.
bool read_section(const std::filesystem::path& file, const std::string& name, Keys& keys) {
  if (std::error_code unreadable; !std::filesystem::is_regular_file(file, unreadable)) return false;
  std::istringstream lines(data::TextFile(file).read_all());
  bool is_inside = false;
  bool was_found = false;
  for (std::string whole; std::getline(lines, whole);) {
    const std::string_view line = data::trim(whole);
    if (line.starts_with('['))
      was_found |= is_inside = data::trim(line.substr(1, line.find(']') - 1)) == name;
    const std::size_t equals = line.find('=');
    if (is_inside && equals != std::string_view::npos)
      keys.emplace(data::trim(line.substr(0, equals)), data::trim(line.substr(equals + 1)));
  }
  return was_found;
}

Keys read_files() {
  const std::string named = environment("AWS_PROFILE", "AWS_DEFAULT_PROFILE");
  const std::string name = named.empty() ? "default" : named;
  const std::filesystem::path home = std::filesystem::path(environment("HOME")) / ".aws";
  const auto config = path_from_environment(home / "config", "AWS_CONFIG_FILE");
  Keys keys;
  bool exists = read_section(
      path_from_environment(home / "credentials", "AWS_SHARED_CREDENTIALS_FILE"), name, keys);
  exists |= read_section(config, "profile " + name, keys);
  if (name == "default") read_section(config, name, keys);
  if (!exists && name != "default")
    throw Refusal("AWS_PROFILE names " + name + ", which neither of the files in ~/.aws has");
  return keys;
}

}  // namespace

AwsProfile AwsProfile::read() {
  Keys keys = read_files();
  AwsProfile profile{environment("AWS_ACCESS_KEY_ID"), environment("AWS_SECRET_ACCESS_KEY"),
                     environment("AWS_SESSION_TOKEN"),
                     environment("AWS_REGION", "AWS_DEFAULT_REGION"),
                     environment("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL")};
  if (profile.key_id.empty()) {
    profile.key_id = keys["aws_access_key_id"];
    profile.secret = keys["aws_secret_access_key"];
    profile.session_token = keys["aws_session_token"];
  }
  // As when a secret was made with `echo`.
  for (std::string* part : {&profile.key_id, &profile.secret, &profile.session_token})
    *part = data::trim(*part);
  if (!profile.key_id.empty() && profile.secret.empty())
    throw Refusal("there is an AWS access key id but no secret; set AWS_SECRET_ACCESS_KEY too");
  if (profile.region.empty()) profile.region = keys["region"];
  if (profile.region.empty()) profile.region = "us-east-1";
  if (profile.endpoint.empty()) profile.endpoint = keys["endpoint_url"];
  while (profile.endpoint.ends_with('/')) profile.endpoint.pop_back();
  if (!profile.endpoint.empty() && !profile.endpoint.starts_with("https://") &&
      !profile.endpoint.starts_with("http://"))
    throw Refusal("AWS_ENDPOINT_URL must start with https:// or http://");
  return profile;
}

}  // namespace trainyard::remote
