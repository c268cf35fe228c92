#pragma once

// Requests to one bucket, which libcurl signs. Arrow's S3FileSystem, as of 25.0, does not do:
// - It reports a missing bucket as a missing file, so a bucket that goes away would turn the rest into error rows.
// - A failure's status and code reach the caller only within a sentence, along with the server's own words.
// - It follows a delete with a put of "folder/", and none of its options turns off aws-chunked checksums. Hugging
//   Face's gateway takes neither.
// - It asks for a file's size before it reads, which doubles the requests for a manifest's clips.

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <pugixml.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "headrace/corpus/buckets/s3_settings.h"
#include "headrace/remote/http.h"

namespace headrace {

struct S3Request {
  std::string method = "GET";
  std::string key;    // empty for the bucket itself
  std::string query;  // escaped
  std::optional<std::string_view> body;
  uint64_t offset = 0;
  std::optional<uint64_t> size;

  [[nodiscard]] bool reads() const { return method == "GET" || method == "HEAD"; }
};

struct S3Reply {
  HttpResponse http;
  std::string body;
  std::string code;  // of an error, such as NoSuchKey
};

// Empty unless the text starts as XML.
pugi::xml_document parse_xml(std::string_view text);

// Safe from several threads.
class S3Client {
 public:
  explicit S3Client(S3Settings settings) : settings_(std::move(settings)), region_(settings_.region) {}

  [[nodiscard]] const std::string& bucket() const { return settings_.bucket; }

  // libcurl signs a path only after taking out its . and .. parts, which gives another key. Hugging Face's gateway bars
  // more, and does not document what it answers to them.
  [[nodiscard]] bool can_hold(std::string_view key) const;

  // Follows a download's redirect, and the bucket to its region. Throws Unreachable for a passing fault.
  S3Reply send(const S3Request& request);

  // Throws what a reply that was no success means: see FileSystem. A key that can never be read is a RowError.
  [[noreturn]] void fail(const S3Request& request, const S3Reply& reply) const;

 private:
  struct Connection {
    HttpClient bucket;
    HttpClient elsewhere;  // is never given the keys
  };

  [[nodiscard]] std::string address(const S3Request& request, const std::string& region) const;
  S3Reply exchange(Connection& connection, const S3Request& request, const std::string& region) const;

  S3Settings settings_;
  std::atomic<bool> has_answered_ = false;

  std::mutex mutex_;
  std::string region_;
  std::vector<std::unique_ptr<Connection>> idle_;
};

}  // namespace headrace
