#pragma once

#include <string>

namespace trainyard::remote {

// What the AWS_* variables say, and else the credentials and config files, as for the AWS CLI.
struct AwsProfile {
  static AwsProfile read();

  std::string key_id;  // empty for requests without a signature, as public buckets take them
  std::string secret;
  std::string session_token;
  std::string region;
  std::string endpoint;  // empty for AWS itself
};

}  // namespace trainyard::remote
