#include <arrow/filesystem/s3fs.h>

#include <cstdlib>
#include <mutex>
#include <tuple>

#include "headrace/corpus/buckets/s3_settings.h"
#include "headrace/corpus/output/arrow_support.h"

namespace headrace {
namespace {

// Made after Arrow's own state, so it is destroyed before that.
class Sdk {
 public:
  Sdk() : options_(arrow::fs::S3Options::Defaults()) {}
  Sdk(const Sdk&) = delete;
  Sdk& operator=(const Sdk&) = delete;
  ~Sdk() {
    options_.credentials_provider.reset();
    std::ignore = arrow::fs::EnsureS3Finalized();
  }

  // The chain renews them as they expire, which it may do between two of these calls.
  [[nodiscard]] S3Keys keys() const {
    S3Keys found{options_.GetAccessKey(), options_.GetSecretKey(), options_.GetSessionToken()};
    if (found.key.empty() || found.key == options_.GetAccessKey()) return found;
    return {options_.GetAccessKey(), options_.GetSecretKey(), options_.GetSessionToken()};
  }

 private:
  arrow::fs::S3Options options_;
};

}  // namespace

S3Keys keys_from_sdk() {
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  // The SDK has no other switch. Without it, it probes a cloud's metadata address wherever it runs.
  setenv("AWS_EC2_METADATA_DISABLED", "true", 0);  // NOLINT(concurrency-mt-unsafe): it changes once, before any row
  must(arrow::fs::EnsureS3Initialized());
  static const Sdk sdk;
  S3Keys keys = sdk.keys();
  if (keys.key.empty()) {
    throw UsageError(
        "the AWS settings gave no keys. Log in again, or set them with: eval \"$(aws configure export-credentials "
        "--format env)\"");
  }
  return keys;
}

}  // namespace headrace
