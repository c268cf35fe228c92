#pragma once

// Which media a request may name, and how a URL becomes a file's bytes.

#include <cstddef>
#include <filesystem>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "headrace/base/media.h"

namespace headrace {

// By default only data: URLs are taken.
struct MediaAccess {
  std::optional<std::filesystem::path> local_root;  // file:// URLs may lead to regular files under it

  // For a user's own files: any file:// URL or plain path, which may be relative to the folder `relative_to`. If that
  // is in a bucket, only the files of that bucket.
  bool any_local = false;
  std::filesystem::path relative_to;

  bool fetch_urls = false;         // http(s) URLs may be fetched
  std::vector<std::string> hosts;  // if there are any, only from these, redirects too
  size_t most_fetched_bytes = size_t{100} << 20;
  int most_fetch_seconds = 60;
  std::stop_token stop;  // once a stop is requested, a fetch soon throws Cancelled
};

// Whether it is an http(s) URL, for which resolve_media() waits on the network.
bool is_web_url(std::string_view url);

// Throws RowError, naming the flag that would allow it, for a URL that may not be read, and for one that cannot be.
Media resolve_media(std::string_view url, const MediaAccess& access);

}  // namespace headrace
