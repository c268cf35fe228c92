#include "headrace/tasks/media_access.h"

#include <openssl/evp.h>

#include <algorithm>
#include <limits>

#include "headrace/base/ascii.h"
#include "headrace/base/error.h"
#include "headrace/base/socket.h"
#include "headrace/base/system.h"
#include "headrace/base/url.h"
#include "headrace/remote/http.h"

namespace headrace {
namespace {

namespace fs = std::filesystem;

constexpr size_t kLongestUrl = 8192;
constexpr int kMostRedirects = 5;

bool has_scheme(std::string_view url, std::string_view scheme) {
  return ascii_lower(url.substr(0, scheme.size())) == scheme;
}

// It may be wrapped in lines, in the URL-safe alphabet, or without its padding.
std::string decode_base64(std::string_view text) {
  if (text.size() > std::numeric_limits<int>::max() - 4) throw RowError("the data: URL is over 2 GiB.");
  std::string digits(text);
  std::erase_if(digits, [](char c) { return c == '\n' || c == '\r' || c == ' '; });
  std::ranges::replace(digits, '-', '+');
  std::ranges::replace(digits, '_', '/');
  digits.resize(digits.find_last_not_of('=') + 1);
  const size_t count = digits.size();
  digits.append((4 - count % 4) % 4, 'A');
  std::string bytes(digits.size() / 4 * 3, '\0');
  if (count % 4 == 1 || digits.find('=') != std::string::npos ||
      EVP_DecodeBlock(reinterpret_cast<unsigned char*>(bytes.data()),
                      reinterpret_cast<const unsigned char*>(digits.data()),
                      static_cast<int>(digits.size())) != std::ssize(bytes)) {
    throw RowError("the data: URL is not valid base64.");
  }
  bytes.resize(count * 3 / 4);
  return bytes;
}

Media data_of(std::string_view url) {
  const size_t comma = url.substr(0, kLongestUrl).find(',');
  if (comma == std::string_view::npos || !ascii_lower(url.substr(0, comma)).ends_with(";base64")) {
    throw RowError("a data: URL must be in base64, and start as data:image/png;base64, does.");
  }
  return {.bytes = std::make_shared<const std::string>(decode_base64(url.substr(comma + 1))), .name = "the data: URL"};
}

fs::path path_of(std::string_view url) {
  std::string_view rest = url.substr(std::string_view("file://").size());
  if (has_scheme(rest, "localhost/")) rest.remove_prefix(rest.find('/'));
  std::string path = url_unescape(rest);
  if (!path.starts_with('/') || path.find('\0') != std::string::npos) {
    throw RowError("a file:// URL needs a whole path, as in file:///films/a.mp4.");
  }
  return path;
}

Media file_under_root(std::string_view url, const MediaAccess& access) {
  if (!access.local_root) {
    throw RowError("file:// media is read only under --allowed-local-media-path, which is not set. Send a data: URL.");
  }
  // Dots go first, as in any URL. Else a path that leaves the root and returns would tell which folders exist outside.
  const fs::path asked = path_of(url).lexically_normal();
  std::error_code error;
  const fs::path real = fs::canonical(asked, error);
  const fs::path root = fs::canonical(*access.local_root, error);
  if (root.empty() || std::ranges::mismatch(root, real).in1 != root.end() || !fs::is_regular_file(real, error)) {
    throw RowError("{} is not a file under --allowed-local-media-path.", url);
  }
  return {.bytes = FileRange{.path = real}, .name = std::string(url)};
}

// A password or a query may be one.
std::string without_secrets(std::string_view url) {
  url = url.substr(0, url.find_first_of("?#"));
  const size_t slashes = url.find("://");
  if (slashes == std::string_view::npos) return std::string(url);
  const size_t start = std::min(url.find_first_not_of('/', slashes + 1), url.size());
  const size_t at = url.substr(0, url.find('/', start)).rfind('@');
  return std::string(url.substr(0, start))
      .append(url.substr(at != std::string_view::npos && at >= start ? at + 1 : start));
}

Media fetch(const std::string& url, const MediaAccess& access) {
  if (!access.fetch_urls) {
    throw RowError("no URL is fetched without --allow-media-urls or --allowed-media-domains. Send a data: URL.");
  }
  const Stopwatch clock;
  int redirects = -1;
  std::string bytes;
  HttpRequest request{.url = url};
  request.before_asking = [&](const std::string& next) {
    if (++redirects > kMostRedirects) throw RowError("the URL is redirected more than {} times.", kMostRedirects);
    const std::string origin = url_origin(next);
    if (origin.empty()) throw RowError("the URL is, or leads to, no valid http or https address.");
    const std::string_view host = host_of(std::string_view(origin).substr(origin.find("//") + 2));
    const auto is_host = [&](const std::string& allowed) { return ascii_lower(allowed) == host; };
    if (!access.hosts.empty() && std::ranges::none_of(access.hosts, is_host)) {
      throw RowError("the host {} is not among --allowed-media-domains.", host);
    }
  };
  request.while_waiting = [&] {
    if (access.stop.stop_requested()) throw Cancelled();
    if (clock.seconds() >= access.most_fetch_seconds) throw RowError("fetching the media took too long.");
  };
  request.receive = [&](const HttpResponse& response, std::string_view more) {
    const uint64_t size = std::max<uint64_t>(response.number("content-length").value_or(0), bytes.size() + more.size());
    if (size > access.most_fetched_bytes) {
      throw RowError("the media at the URL is over the {} bytes that may be fetched.", access.most_fetched_bytes);
    }
    bytes += more;
  };
  const HttpResponse response = HttpClient({}).send(request);
  const std::string name = without_secrets(url);
  if (!response.ok()) throw RowError("cannot fetch {}: {}.", name, response.describe());
  return {.bytes = std::make_shared<const std::string>(std::move(bytes)), .name = name};
}

}  // namespace

bool is_web_url(std::string_view url) { return has_scheme(url, "http://") || has_scheme(url, "https://"); }

Media resolve_media(std::string_view url, const MediaAccess& access) {
  if (has_scheme(url, "data:")) return data_of(url);
  if (url.size() > kLongestUrl) {
    throw RowError("the URL is over {} bytes. A file's own bytes go after data:image/png;base64,", kLongestUrl);
  }
  if (url.find('\0') != std::string_view::npos) throw RowError("the URL has a null character.");
  if (is_web_url(url)) return fetch(std::string(url), access);
  const bool file_url = has_scheme(url, "file://");
  if (access.any_local && is_url(access.relative_to.native())) {
    const std::string place = locate(access.relative_to, std::string(url), {});
    return {.bytes = FileRange{.path = place}, .name = place};
  }
  if (access.any_local && (file_url || (!url.empty() && url.find("://") == std::string_view::npos))) {
    const fs::path path = file_url ? path_of(url) : access.relative_to / url;
    return {.bytes = FileRange{.path = path}, .name = path.string()};
  }
  if (file_url) return file_under_root(url, access);
  throw RowError("\"{:.80}\" is not a data:, file://, http:// or https:// URL.", without_secrets(url));
}

}  // namespace headrace
