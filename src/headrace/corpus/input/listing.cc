#include "headrace/corpus/input/listing.h"

#include <algorithm>
#include <unordered_set>

#include "headrace/base/error.h"
#include "headrace/base/file.h"
#include "headrace/base/file_system.h"
#include "headrace/base/url.h"
#include "headrace/corpus/buckets/s3.h"
#include "headrace/corpus/input/braces.h"
#include "headrace/corpus/input/tree.h"

namespace headrace {
namespace {

bool is_there(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

bool is_folder(const fs::path& path) {
  if (is_url(path.native())) {
    const std::string url = plain_name(path.native());
    return open_file_system(url)->find(url).value_or(FileEntry()).folder;
  }
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

bool has_media_beside(std::string_view transcript, const std::vector<std::string>& sorted_files) {
  const std::string prefix = fmt::format("{}.", without_extension(transcript));
  for (auto file = std::ranges::lower_bound(sorted_files, prefix);
       file != sorted_files.end() && file->starts_with(prefix); ++file) {
    if (without_extension(*file).size() + 1 == prefix.size() && kind_of(*file) == FileKind::media) return true;
  }
  return false;
}

class Lister {
 public:
  Lister(const fs::path& base, const ListingRules& rules)
      : tree_(is_url(base.native()) ? bucket_tree(plain_name(base.native())) : disk_tree(base)),
        base_(std::make_shared<const fs::path>(tree_->base())),
        media_(rules.media),
        every_file_(rules.every_file) {}

  [[nodiscard]] Tree& tree() { return *tree_; }

  // The user chose this file, or its extension, so it is tried whatever it is called.
  void add_named(std::string name, bool alone = false) {
    FileKind kind = kind_of(name, media_);
    if (kind == FileKind::transcript || kind == FileKind::other) kind = FileKind::media;
    listing_.entries.push_back({.base = base_,
                                .name = std::move(name),
                                .kind = kind,
                                .named = true,
                                .alone = alone,
                                .may_have_transcript = media_ == MediaKind::speech});
  }

  void add_found(std::string name) {
    if (!was_walked(name)) walk_.files.push_back(std::move(name));
  }

  void add_folder(const std::string& name) {
    if (was_walked(name)) return;
    walked_.insert(name);
    tree_->walk(name, walk_);
  }

  Listing finish() && {
    std::vector<std::string>& files = walk_.files;
    std::ranges::sort(files);
    files.erase(std::ranges::unique(files).begin(), files.end());
    std::unordered_set<std::string> transcribed;
    for (const std::string& file : files) {
      const FileKind kind = kind_of(file, media_);
      if (kind == FileKind::manifest) listing_.unnamed_manifest = (*base_ / file).string();
      if (kind == FileKind::transcript && has_media_beside(file, files)) {
        transcribed.emplace(without_extension(file));
      } else if (!is_wanted(kind)) {
        ++listing_.skipped;
      }
    }
    listing_.skipped += walk_.clutter;
    listing_.entries.reserve(listing_.entries.size() + files.size());
    for (std::string& file : files) {
      const FileKind kind = kind_of(file, media_);
      if (!is_wanted(kind)) continue;
      const bool maybe = media_ == MediaKind::speech &&
                         (!was_walked(file) || transcribed.contains(std::string(without_extension(file))));
      listing_.entries.push_back({.base = base_, .name = std::move(file), .kind = kind, .may_have_transcript = maybe});
    }
    for (Entry& entry : listing_.entries) entry.listed_size = tree_->size(entry.name);
    std::ranges::sort(walk_.unreadable_folders);
    for (std::string& folder : walk_.unreadable_folders) {
      if (folder.empty()) throw UsageError("cannot list {}. Check its permissions", base_->string());
      listing_.entries.push_back({base_, std::move(folder), FileKind::other});
    }
    listing_.folders = std::move(walk_.listed_folders);
    return std::move(listing_);
  }

 private:
  // A manifest only points at media, most often at the files beside it, which would then run twice.
  [[nodiscard]] bool is_wanted(FileKind kind) const {
    return every_file_ || kind == FileKind::media || kind == FileKind::tar || kind == FileKind::parquet;
  }

  [[nodiscard]] bool was_walked(std::string name) const {
    while (!walked_.contains(name)) {
      if (name.empty()) return false;
      const size_t slash = name.rfind('/');
      name.resize(slash == std::string::npos ? 0 : slash);
    }
    return true;
  }

  std::unique_ptr<Tree> tree_;
  std::shared_ptr<const fs::path> base_;
  MediaKind media_;
  bool every_file_;
  Listing listing_;
  Walk walk_;
  std::unordered_set<std::string> walked_;
};

// The length of the leading folders that are meant as they are written. A real folder may be called "[2024] talks".
size_t fixed_prefix(const std::string& pattern) {
  // A bucket is asked only about folders that may be patterns.
  const bool url = is_url(pattern);
  size_t length = url ? pattern.rfind('/', pattern.find_first_of("*?[{", bucket_of(pattern).size())) + 1 : 0;
  for (size_t slash = pattern.find('/', length); slash != std::string::npos; slash = pattern.find('/', length)) {
    if (!is_folder(pattern.substr(0, slash + 1))) break;
    length = slash + 1;
  }
  return length;
}

Listing list_pattern(const std::string& pattern, const ListingRules& rules) {
  const size_t prefix = fixed_prefix(pattern);
  Lister lister(pattern.substr(0, prefix), rules);
  std::vector<std::string> missing;
  bool matched = false;
  const std::vector<std::string> choices = expand_braces(std::string_view(pattern).substr(prefix));
  lister.tree().expect(choices);
  for (const std::string& choice : choices) {
    const bool literal = !has_wildcard(choice);
    const std::string_view extension = std::string_view(choice).substr(without_extension(choice).size());
    const bool extension_chosen = !extension.empty() && !has_wildcard(extension);
    const std::vector<std::string> matches = lister.tree().match(choice);
    if (literal && matches.empty()) missing.push_back(pattern.substr(0, prefix) + choice);
    matched |= !matches.empty();
    for (const std::string& name : matches) {
      if (lister.tree().is_folder(name)) {
        lister.add_folder(name);
      } else if (literal || extension_chosen) {
        lister.add_named(name);
      } else {
        lister.add_found(name);
      }
    }
  }
  if (rules.note_missing && !missing.empty()) {
    Listing listing = std::move(lister).finish();
    listing.missing = std::move(missing);
    return listing;
  }
  if (missing.size() == 1) throw UsageError("{} does not exist", missing[0]);
  if (!missing.empty()) {
    throw UsageError("{} of the files that {} names do not exist, from {} to {}. Narrow the braces, or use *",
                     missing.size(), pattern, missing.front(), missing.back());
  }
  if (!matched) throw UsageError("no file matches {}", pattern);
  return std::move(lister).finish();
}

Listing list_url(const std::string& url, const ListingRules& rules) {
  use_buckets();
  const std::optional<FileEntry> found = open_file_system(url)->find(url);
  if (!found && url.find_first_of("*?[{", bucket_of(url).size()) == std::string::npos) {
    if (rules.note_missing) return {.missing = {url}};
    throw UsageError("{} does not exist", url);
  }
  if (!found) return list_pattern(url, rules);
  if (found->folder) {
    Lister lister(url, rules);
    lister.add_folder("");
    return std::move(lister).finish();
  }
  Lister lister(url.substr(0, url.rfind('/') + 1), rules);
  lister.add_named(std::string(base_name(url)), true);
  Listing listing = std::move(lister).finish();
  listing.entries[0].listed_size = found->size;
  return listing;
}

}  // namespace

fs::path Entry::path() const { return is_url(name) ? fs::path(name) : *base / name; }

Listing list_input(const std::string& argument, const ListingRules& rules) {
  const std::string input = plain_name(argument);
  if (is_url(input)) return list_url(input, rules);
  if (input.empty()) throw UsageError("an input is an empty string. Give a file, a folder or a pattern");
  if (is_folder(input)) {
    Lister lister(input, rules);
    lister.add_folder("");
    return std::move(lister).finish();
  }
  if (input == "-" || (is_there(input) && !fs::is_regular_file(input))) {
    throw UsageError("{} is a pipe or a device. Save what it gives to a file, and name that", input);
  }
  if (is_there(input)) {
    Lister lister(fs::path(input).parent_path(), rules);
    lister.add_named(std::string(base_name(input)), true);
    return std::move(lister).finish();
  }
  return list_pattern(input, rules);
}

}  // namespace headrace
