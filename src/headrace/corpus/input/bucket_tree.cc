#include <fnmatch.h>

#include <algorithm>
#include <map>
#include <set>

#include "headrace/base/background.h"
#include "headrace/base/file_system.h"
#include "headrace/base/log.h"
#include "headrace/base/url.h"
#include "headrace/corpus/input/names.h"
#include "headrace/corpus/input/tree.h"

namespace headrace {
namespace {

std::string join(const std::string& folder, std::string_view name) {
  return fmt::format("{}{}{}", folder, folder.empty() || name.empty() ? "" : "/", name);
}

std::string parent_of(const std::string& name) {
  const size_t slash = name.rfind('/');
  return name.substr(0, slash == std::string::npos ? 0 : slash);
}

// A request gives a thousand names at any depth, so a folder is listed once and then walked in memory.
class BucketTree final : public Tree {
 public:
  explicit BucketTree(const std::string& url) : base_(url), system_(open_file_system(url)) {}

  [[nodiscard]] const std::filesystem::path& base() const override { return base_; }

  void walk(const std::string& folder, Walk& walk) override {
    list(folder, true);
    walk.listed_folders.push_back(folder);
    const bool holds_output = is_output_folder(folder);
    for (const auto& [name, child] : folders_[folder]) {
      if (holds_output && is_output_name(name)) continue;
      if (is_clutter(name)) {
        ++walk.clutter;
        continue;
      }
      // A key may be a file and a folder at once.
      if (child.file) walk.files.push_back(join(folder, name));
      if (child.folder) this->walk(join(folder, name), walk);
    }
  }

  // Names that are spelled out are asked for one by one, which needs no right to list.
  void expect(std::span<const std::string> patterns) override {
    std::vector<std::optional<FileEntry>> found(patterns.size());
    for_each_at_once(patterns.size(), [&](size_t at) {
      if (!has_wildcard(patterns[at])) found[at] = system_->find(url_of(patterns[at]));
    });
    for (const std::optional<FileEntry>& entry : found) {
      if (entry) add(*entry);
    }
  }

  std::vector<std::string> match(const std::string& pattern) override {
    const std::filesystem::path path(pattern);
    std::vector<std::string> parts(path.begin(), path.end());
    std::erase_if(parts, [](const std::string& part) { return part.empty() || part == "."; });
    std::set<std::string> reached{""};
    for (size_t at = 0; at < parts.size(); ++at) {
      const std::string& part = parts[at];
      std::set<std::string> next;
      // As in match_wildcards(), ** meets the folders that it adds.
      for (const std::string& folder : reached) {
        if (has_wildcard(part)) list(folder, at + 1 < parts.size() || part == "**");
        const bool before_wildcard = std::any_of(parts.begin() + std::ptrdiff_t(at), parts.end(), has_wildcard);
        if (folders_[folder].contains(part) || (before_wildcard && !has_wildcard(part))) {
          next.insert(join(folder, part));
          continue;
        }
        if (part == "**") next.insert(folder);
        if (!has_wildcard(part)) continue;
        const bool holds_output = is_output_folder(folder);
        for (const auto& [name, child] : folders_[folder]) {
          if (is_clutter(name) || (holds_output && is_output_name(name))) continue;
          if (part == "**") {
            if (child.folder) reached.insert(join(folder, name));
          } else if (fnmatch(part.c_str(), name.c_str(), 0) == 0) {
            next.insert(join(folder, name));
          }
        }
      }
      reached = std::move(next);
    }
    return {reached.begin(), reached.end()};
  }

  [[nodiscard]] bool is_folder(const std::string& name) const override { return !child_named(name).file; }
  [[nodiscard]] uint64_t size(const std::string& name) const override { return child_named(name).size; }

 private:
  struct Child {
    bool file = false;
    bool folder = false;
    uint64_t size = 0;
  };

  [[nodiscard]] std::string url_of(const std::string& name) const { return plain_name(join(base_, name)); }

  [[nodiscard]] Child child_named(const std::string& name) const {
    const auto folder = folders_.find(parent_of(name));
    if (folder == folders_.end()) return {};
    const auto child = folder->second.find(std::string(base_name(name)));
    return child == folder->second.end() ? Child() : child->second;
  }

  bool is_output_folder(const std::string& folder) {
    return folders_[folder].contains("__headrace") || folders_[folder].contains("__saturate");
  }

  void add(const FileEntry& entry) {
    if (!lies_within(entry.url, base_.native()) || entry.url.size() <= base_.native().size() + 1) return;
    std::string name = entry.url.substr(base_.native().size() + 1);
    // Such a key has no name as a path.
    if (name.starts_with('/') || name.find("//") != std::string::npos) {
      if (!std::exchange(warned_, true)) log::warn("skipping files whose keys hold //, such as {}", entry.url);
      return;
    }
    Child& child = folders_[parent_of(name)][std::string(base_name(name))];
    if (entry.folder) {
      child.folder = true;
    } else {
      child.file = true;
      child.size = entry.size;
    }
    for (name = parent_of(name); !name.empty(); name = parent_of(name)) {
      if (std::exchange(folders_[parent_of(name)][std::string(base_name(name))].folder, true)) break;
    }
  }

  void list(const std::string& folder, bool recursive) {
    for (std::string above = folder;; above = parent_of(above)) {
      if (listed_.contains({above, true})) return;
      if (above.empty()) break;
    }
    if (!listed_.emplace(folder, recursive).second) return;
    for (const FileEntry& entry : system_->list(url_of(folder), recursive)) add(entry);
  }

  std::filesystem::path base_;
  std::shared_ptr<FileSystem> system_;
  std::map<std::string, std::map<std::string, Child>> folders_;
  std::set<std::pair<std::string, bool>> listed_;  // and whether to any depth
  bool warned_ = false;
};

}  // namespace

std::unique_ptr<Tree> bucket_tree(const std::string& url) { return std::make_unique<BucketTree>(url); }

}  // namespace headrace
