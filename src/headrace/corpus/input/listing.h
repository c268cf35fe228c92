#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "headrace/corpus/input/names.h"

namespace headrace {

// A file that holds one row or many.
struct Entry {
  std::shared_ptr<const std::filesystem::path> base;  // canonical, or a URL
  std::string name;                                   // relative to the base; ids are made from it
  FileKind kind = FileKind::media;                    // `other` is a folder that could not be listed
  bool named = false;                                 // by the user, wholly or by its extension
  bool alone = false;                                 // it is a whole input by itself
  bool may_have_transcript = true;  // a folder's listing can rule it out, which saves a network disk two requests
  uint64_t listed_size = 0;         // only in a bucket, where asking again would take a request

  // A path or a URL.
  [[nodiscard]] std::filesystem::path path() const;
  [[nodiscard]] std::optional<uint64_t> known_size() const {
    return listed_size > 0 ? std::optional(listed_size) : std::nullopt;
  }
};

struct Listing {
  std::vector<Entry> entries;
  std::vector<std::string> folders;  // those that were listed
  int64_t skipped = 0;
  std::string unnamed_manifest;  // one that was skipped, for a hint
  std::vector<std::string> missing;
};

struct ListingRules {
  MediaKind media = MediaKind::speech;
  bool every_file = false;    // not only those that hold media
  bool note_missing = false;  // a name that is spelled out may be absent
};

// What one argument, a path or a URL, stands for, in a fixed order. Throws UsageError if it names something that is not
// there.
Listing list_input(const std::string& argument, const ListingRules& rules = {});

}  // namespace headrace
