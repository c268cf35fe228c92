#pragma once

// What the AWS tools' variables and files say of a bucket.

#include <functional>
#include <string>
#include <string_view>

namespace headrace {

struct S3Keys {
  std::string key;  // empty for a public bucket
  std::string secret;
  std::string token;
};

struct S3Settings {
  std::string bucket;    // as its URL
  std::string endpoint;  // with the gateway's namespace; empty for AWS, whose address depends on the region
  std::string region;
  bool bucket_in_host = false;
  std::string certificates;
  std::function<S3Keys()> keys;  // for each request, since they may expire
};

// Asks no server. Throws UsageError for a bucket's name that cannot be one, and for settings that cannot work.
S3Settings s3_settings(std::string_view bucket);

// Changes if a variable that the settings depend on does.
std::string s3_variables();

// From the AWS SDK's chain, as Arrow offers it: SSO, a credential process, a web identity, a container or, only if
// AWS_EC2_METADATA_DISABLED is false, the instance's role. Throws UsageError if it gives none.
S3Keys keys_from_sdk();

}  // namespace headrace
