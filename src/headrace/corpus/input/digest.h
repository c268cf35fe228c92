#pragma once

#include <openssl/evp.h>

#include <array>
#include <cstdint>
#include <memory>
#include <string_view>

#include "headrace/base/error.h"

namespace headrace {

// A hash function for one thread. OpenSSL's one-call form looks the algorithm up every time, under a lock, which costs
// more than hashing an id.
class Digester {
 public:
  using Digest = std::array<uint8_t, EVP_MAX_MD_SIZE>;  // with zeros after the algorithm's bytes

  explicit Digester(const char* name) : name_(name), algorithm_(EVP_MD_fetch(nullptr, name, nullptr), EVP_MD_free) {}

  Digest operator()(std::string_view bytes) {
    Digest digest{};
    if (EVP_DigestInit_ex(context_.get(), algorithm_.get(), nullptr) != 1 ||
        EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) != 1 ||
        EVP_DigestFinal_ex(context_.get(), digest.data(), nullptr) != 1) {
      throw Error("OpenSSL cannot compute {}. Check its configuration file.", name_);
    }
    return digest;
  }

 private:
  const char* name_;
  std::unique_ptr<EVP_MD, decltype(&EVP_MD_free)> algorithm_;
  std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context_{EVP_MD_CTX_new(), EVP_MD_CTX_free};
};

}  // namespace headrace
