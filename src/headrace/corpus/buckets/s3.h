#pragma once

// s3://bucket/key, and hf://buckets/namespace/bucket/key through Hugging Face's S3 gateway.

namespace headrace {

// Makes open_file_system() serve both, unless another opener does. Opening an input or an output folder calls it.
void use_buckets();

// Whether there are S3 keys for the gateway. Without them, hf://buckets/ is refused.
bool has_gateway_keys();

}  // namespace headrace
