#include "headrace/corpus/buckets/s3.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <tuple>

#include "headrace/base/file_system.h"
#include "headrace/base/url.h"
#include "headrace/corpus/buckets/s3_client.h"

namespace headrace {
namespace {

// S3 takes 10,000 parts, so a file may have 625 GiB.
constexpr size_t kUploadPartBytes = 64 << 20;

struct Page {
  std::vector<FileEntry> entries;
  std::optional<std::string> next;  // a token, unless this is the last
};

S3Request list_request(std::string folder, std::string_view more) {
  if (!folder.empty() && !folder.ends_with('/')) folder += '/';
  return {.query = fmt::format("list-type=2&prefix={}{}", url_escape(folder), more)};
}

class S3FileSystem final : public FileSystem {
 public:
  explicit S3FileSystem(S3Settings settings) : client_(std::move(settings)) {}

  [[nodiscard]] std::optional<FileEntry> find(const std::string& url) const override {
    const S3Request request{.method = "HEAD", .key = key_of(url)};
    if (!client_.can_hold(request.key)) return std::nullopt;
    S3Reply reply{.http = {.status = 404}};
    if (!request.key.empty()) reply = client_.send(request);
    if (reply.http.ok()) return FileEntry{.url = url, .size = reply.http.number("content-length").value_or(0)};
    // The answer to a HEAD does not say what is wrong, or whether it is the bucket that is missing.
    const bool holds_files = !list_page(request.key, "&max-keys=1").entries.empty();
    if (request.key.empty() || holds_files) return FileEntry{.url = url, .folder = true};
    if (reply.http.status != 404 && reply.http.status != 400) client_.fail(request, reply);
    return std::nullopt;
  }

  [[nodiscard]] std::vector<FileEntry> list(const std::string& folder, bool recursive) const override {
    std::vector<FileEntry> entries;
    for (std::string onward;;) {
      Page page = list_page(key_of(folder), onward + (recursive ? "" : "&delimiter=%2F"));
      for (FileEntry& entry : page.entries) {
        if (!entry.url.ends_with('/')) entries.push_back(std::move(entry));  // a console's mark for a folder
      }
      if (!page.next) return entries;
      const std::string next = "&continuation-token=" + url_escape(*page.next);
      if (page.next->empty() || next == onward) throw UsageError("{} gave only a part of its listing", folder);
      onward = next;
    }
  }

  [[nodiscard]] std::optional<std::string> read(const std::string& url, uint64_t offset,
                                                std::optional<uint64_t> size) const override {
    if (size == 0) return find(url) ? std::optional<std::string>("") : std::nullopt;
    const S3Request request{.key = key_of(url), .offset = offset, .size = size};
    if (request.key.empty() || !client_.can_hold(request.key)) return std::nullopt;
    S3Reply reply = client_.send(request);
    if (reply.http.ok()) return std::move(reply.body);
    if (reply.http.status == 416) return "";  // the range starts past the end
    if (reply.code == "AccessDenied" && reads_beside(url)) {
      throw RowError("cannot read {}: the keys may read the files beside it, but not this one", url);
    }
    if (reply.http.status != 404) client_.fail(request, reply);
    if (reply.code != "NoSuchKey") std::ignore = list_page(request.key, "&max-keys=1");  // is the bucket there?
    return std::nullopt;
  }

  void write(const std::string& url, std::string_view bytes) override {
    const std::string key = key_of(url);
    if (!client_.can_hold(key)) {
      throw UsageError("cannot write {}: its path may hold no ./ or ../, nor on Hugging Face // or a backslash", url);
    }
    if (bytes.size() > kUploadPartBytes) return write_in_parts(key, bytes);
    std::ignore = succeed({.method = "PUT", .key = key, .body = bytes});
  }

  void remove(const std::string& url) override {
    const S3Request request{.method = "DELETE", .key = key_of(url)};
    if (!client_.can_hold(request.key)) return;
    const S3Reply reply = client_.send(request);
    if (!reply.http.ok() && (reply.http.status != 404 || reply.code == "NoSuchBucket")) client_.fail(request, reply);
  }

 private:
  [[nodiscard]] std::string key_of(const std::string& url) const {
    return url.substr(std::min(url.size(), client_.bucket().size() + 1));
  }

  [[nodiscard]] S3Reply succeed(const S3Request& request) const {
    S3Reply reply = client_.send(request);
    if (!reply.http.ok()) client_.fail(request, reply);
    return reply;
  }

  [[nodiscard]] Page list_page(const std::string& folder, std::string_view more) const {
    const S3Request request = list_request(folder, more);
    return page_of(request, succeed(request));
  }

  [[nodiscard]] Page page_of(const S3Request& request, const S3Reply& reply) const {
    const pugi::xml_document document = parse_xml(reply.body);
    const pugi::xml_node result = document.child("ListBucketResult");
    if (result.empty()) client_.fail(request, reply);
    Page page;
    for (const pugi::xml_node file : result.children("Contents")) {
      page.entries.push_back(
          {.url = client_.bucket() + '/' + file.child_value("Key"), .size = file.child("Size").text().as_ullong()});
    }
    for (const pugi::xml_node inner : result.children("CommonPrefixes")) {
      page.entries.push_back({.url = plain_name(client_.bucket() + '/' + inner.child_value("Prefix")), .folder = true});
    }
    if (result.child("IsTruncated").text().as_bool()) page.next = result.child_value("NextContinuationToken");
    return page;
  }

  // Tells one barred file from keys that may read nothing.
  [[nodiscard]] bool reads_beside(const std::string& url) const {
    const S3Request request = list_request(key_of(url.substr(0, url.rfind('/'))), "&max-keys=8");
    const S3Reply reply = client_.send(request);
    return reply.http.ok() && std::ranges::any_of(page_of(request, reply).entries, [&](const FileEntry& other) {
             return other.url != url && client_.send({.key = key_of(other.url), .size = 1}).http.ok();
           });
  }

  void write_in_parts(const std::string& key, std::string_view bytes) {
    const S3Reply begun = succeed({.method = "POST", .key = key, .query = "uploads=", .body = ""});
    const std::string upload =
        "uploadId=" + url_escape(parse_xml(begun.body).document_element().child_value("UploadId"));
    try {
      std::string parts = "<CompleteMultipartUpload>";
      for (size_t number = 1, start = 0; start < bytes.size(); ++number, start += kUploadPartBytes) {
        const S3Reply part = succeed({.method = "PUT",
                                      .key = key,
                                      .query = fmt::format("partNumber={}&{}", number, upload),
                                      .body = bytes.substr(start, kUploadPartBytes)});
        parts +=
            fmt::format("<Part><PartNumber>{}</PartNumber><ETag>{}</ETag></Part>", number, part.http.header("etag"));
      }
      parts += "</CompleteMultipartUpload>";
      // Its status is sent before the work is done.
      const S3Reply ended = succeed({.method = "POST", .key = key, .query = upload, .body = parts});
      if (!parse_xml(ended.body).child("Error").empty()) {
        throw Unreachable("{} failed to join the parts of {}", client_.bucket(), key);
      }
    } catch (const Error&) {
      // Parts that are left cost money.
      std::ignore = client_.send({.method = "DELETE", .key = key, .query = upload});
      throw;
    }
  }

  mutable S3Client client_;
};

std::shared_ptr<FileSystem> open_bucket(const std::string& url) {
  if (!url.starts_with("s3://") && !lies_within(url, "hf://buckets")) return nullptr;
  static std::mutex mutex;
  // Never destroyed, so that no connection outlives libcurl or is closed under a thread that still reads.
  static auto* const opened = new std::map<std::string, std::shared_ptr<FileSystem>>;
  const std::string_view bucket = bucket_of(url);
  const std::scoped_lock lock(mutex);
  std::shared_ptr<FileSystem>& system = (*opened)[s3_variables().append(bucket)];
  if (!system) system = std::make_shared<S3FileSystem>(s3_settings(bucket));
  return system;
}

}  // namespace

void use_buckets() {
  static std::once_flag once;
  std::call_once(once, [] { add_default_file_systems(open_bucket); });
}

}  // namespace headrace
