#include "headrace/corpus/buckets/s3_client.h"

#include <algorithm>
#include <array>
#include <limits>

#include "headrace/base/background.h"
#include "headrace/base/file_system.h"

namespace headrace {
namespace {

// A server's own sentences may quote the key, so only a single word of it is ever shown or used.
std::string word_or_nothing(std::string_view text) {
  const auto fits = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '-';
  };
  return std::string(text.size() <= 64 && std::ranges::all_of(text, fits) ? text : "");
}

std::string error_field(const HttpResponse& response, const char* name) {
  return word_or_nothing(parse_xml(response.refusal).child("Error").child_value(name));
}

std::string escaped_path(std::string_view key) {
  std::string path;
  for (size_t start = 0; start < key.size();) {
    const size_t end = std::min(key.find('/', start), key.size());
    path += '/' + url_escape(key.substr(start, end - start));
    start = end + 1;
  }
  return path;
}

std::string describe(const S3Reply& reply) {
  return reply.code.empty() ? reply.http.describe() : fmt::format("{}, {}", reply.http.describe(), reply.code);
}

// A server that ignores the range sends the whole file, with the status 200.
auto receiver(const S3Request& request, std::string& body) {
  return [&request, &body, seen = uint64_t{0}](const HttpResponse& response, std::string_view more) mutable {
    constexpr uint64_t kMostReserved = 64 << 20;
    const uint64_t most = request.size.value_or(std::numeric_limits<uint64_t>::max());
    if (seen == 0) body.reserve(std::min({response.number("content-length").value_or(0), most, kMostReserved}));
    const uint64_t before = response.status == 200 && seen < request.offset ? request.offset - seen : 0;
    seen += more.size();
    body += more.substr(std::min<uint64_t>(before, more.size()), most - body.size());
  };
}

}  // namespace

pugi::xml_document parse_xml(std::string_view text) {
  pugi::xml_document document;
  document.load_buffer(text.data(), text.size(), pugi::parse_default | pugi::parse_ws_pcdata_single);
  return document;
}

bool S3Client::can_hold(std::string_view key) const {
  const std::string path = fmt::format("/{}/", key);
  if (path.find("/./") != std::string::npos || path.find("/../") != std::string::npos) return false;
  if (!bucket().starts_with("hf://")) return true;
  const auto holds = [&](std::string_view part) { return key.find(part) != std::string_view::npos; };
  return !(key.starts_with('/') || key.ends_with('/') || key.ends_with("..") || holds("//") || holds("../") ||
           holds("\\"));
}

std::string S3Client::address(const S3Request& request, const std::string& region) const {
  std::string root = settings_.endpoint;
  if (root.empty()) root = fmt::format("https://s3.{}.amazonaws.com{}", region, region.starts_with("cn-") ? ".cn" : "");
  const std::string name = bucket().substr(bucket().rfind('/') + 1);
  if (settings_.bucket_in_host) {
    root.insert(root.find("//") + 2, name + '.');
    if (request.key.empty()) root += '/';
  } else {
    root += '/' + name;
  }
  return root + escaped_path(request.key) + (request.query.empty() ? "" : "?") + request.query;
}

S3Reply S3Client::exchange(Connection& connection, const S3Request& request, const std::string& region) const {
  S3Reply reply;
  HttpRequest plain{.url = address(request, region)};
  plain.while_waiting = [] {
    if (this_thread_stop().stop_requested()) throw Cancelled();
  };
  if (request.method != "HEAD") plain.receive = receiver(request, reply.body);
  if (request.size || request.offset > 0) {
    const std::string last = request.size ? std::to_string(request.offset + *request.size - 1) : "";
    plain.headers.push_back(fmt::format("Range: bytes={}-{}", request.offset, last));
  }

  HttpRequest first = plain;
  first.stop_at_header = "location";
  if (!request.reads()) first.method = request.method;
  first.body = request.body;
  if (request.body) first.headers.emplace_back("Content-Type: application/octet-stream");
  if (const S3Keys keys = settings_.keys(); !keys.key.empty()) {
    first.signature = {.region = region, .key = keys.key, .secret = keys.secret};
    if (!keys.token.empty()) first.headers.push_back("x-amz-security-token: " + keys.token);
  }
  reply.http = connection.bucket.send(first);

  const std::string location(reply.http.header("location"));
  if (request.reads() && reply.http.status / 100 == 3 && !location.empty() &&
      reply.http.header("x-amz-bucket-region").empty()) {
    plain.url = location.starts_with('/') ? url_origin(plain.url) + location : location;
    reply.http = connection.elsewhere.send(plain);
    // The bucket has vouched for the file, and will give a fresh address.
    if (!reply.http.ok() && reply.http.status != 416) {
      throw Unreachable("cannot follow {} to where it keeps {}: {}", bucket(), request.key, reply.http.describe());
    }
  }
  reply.code = error_field(reply.http, "Code");
  return reply;
}

S3Reply S3Client::send(const S3Request& request) {
  std::unique_lock lock(mutex_);
  std::string region = region_;
  std::unique_ptr<Connection> connection;
  if (!idle_.empty()) {
    connection = std::move(idle_.back());
    idle_.pop_back();
  }
  lock.unlock();
  if (!connection) {
    const HttpClient::Options options{.certificates = settings_.certificates};
    connection = std::make_unique<Connection>(HttpClient(options), HttpClient(options));
  }

  S3Reply reply = exchange(*connection, request, region);
  std::string home = word_or_nothing(reply.http.header("x-amz-bucket-region"));
  if (home.empty()) home = error_field(reply.http, "Region");
  const bool moved = !reply.http.ok() && !home.empty() && home != region;
  if (moved) reply = exchange(*connection, request, home);

  lock.lock();
  if (moved) region_ = home;
  idle_.push_back(std::move(connection));
  if (reply.http.ok()) has_answered_ = true;
  if ((reply.http.transient() && reply.http.status != 501) || reply.code == "RequestTimeout" ||
      reply.http.status == 409) {
    throw Unreachable("cannot reach {} at {}: {}", bucket(), url_origin(address({}, region_)), describe(reply));
  }
  return reply;
}

void S3Client::fail(const S3Request& request, const S3Reply& reply) const {
  const std::string url = request.key.empty() ? bucket() : fmt::format("{}/{}", bucket(), request.key);
  const std::string_view action = !request.reads() ? "write" : request.key.empty() ? "list" : "read";
  const std::string what = fmt::format("cannot {} {} ({})", action, url, describe(reply));

  constexpr std::array kOfOneFile{"InvalidObjectState", "KeyTooLongError", "InvalidURI", "XMinioInvalidObjectName",
                                  "XMinioInvalidResourceName"};
  if (request.reads() && std::ranges::find(kOfOneFile, reply.code) != kOfOneFile.end()) throw RowError("{}", what);
  if (reply.http.status == 404 || reply.http.ok()) {
    if (has_answered_ && reply.http.status == 404) throw Unreachable("{}: the bucket is gone", what);
    throw UsageError("{}: there is no such bucket. Make it, or check its name and the endpoint", what);
  }
  if (settings_.keys().key.empty()) {
    throw UsageError(
        "{}: no keys were found. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or for an EC2 "
        "instance's role, AWS_EC2_METADATA_DISABLED=false",
        what);
  }
  if (reply.code == "RequestTimeTooSkewed") throw UsageError("{}. Set this machine's clock", what);
  throw UsageError("{}. Check that the keys are right, have not expired, and may {} there", what, action);
}

}  // namespace headrace
