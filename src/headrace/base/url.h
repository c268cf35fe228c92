#pragma once

// Names of files that may be URLs. As in the AWS tools, a bucket's URL holds its key as it is, with no escapes.

#include <span>
#include <string>
#include <string_view>

namespace headrace {

// Whether it starts with a scheme and ://, other than file://.
bool is_url(std::string_view name);

// A file:// URL as its path, and any other URL with a lower-case scheme and no / at its end. A path stays as it is.
std::string plain_name(std::string_view name);

// Throws UsageError for a new path such as s3:/bucket, which is what a path library makes of a URL. Results that were
// meant for a bucket would otherwise stay on this machine.
void refuse_broken_url(const std::string& name);

// The bucket that a URL lies in: s3://bucket, or hf://buckets/namespace/bucket.
std::string_view bucket_of(std::string_view url);

// Whether `name` is `folder` or lies under it, going by their text alone.
bool lies_within(std::string_view name, std::string_view folder);

// The file that a row of a table in `folder` means by `written`. A local table may name any local file, and a bucket's
// table any file of that bucket. Throws RowError for any other place, unless it lies within one of `allowed`.
std::string locate(const std::string& folder, const std::string& written, std::span<const std::string> allowed);

}  // namespace headrace
