#include "headrace/corpus/input/walk.h"

#include <fnmatch.h>

#include <algorithm>
#include <deque>
#include <set>
#include <unordered_set>

#include "headrace/base/error.h"
#include "headrace/base/file.h"
#include "headrace/base/resources.h"
#include "headrace/corpus/input/names.h"
#include "headrace/corpus/input/tree.h"

namespace headrace {
namespace {

std::string join(const std::string& folder, std::string_view name) {
  return fmt::format("{}{}{}", folder, folder.empty() || folder == "/" ? "" : "/", name);
}

// Returns whether the whole folder could be read.
template <class Visit>
bool for_each_child(const fs::path& folder, const Visit& visit) {
  std::error_code error;
  for (fs::directory_iterator child(folder, error); !error && child != fs::directory_iterator();
       child.increment(error)) {
    visit(*child, base_name(child->path().native()));
  }
  check_resources(error, folder);
  return !error;
}

template <class Visit>
void for_each_child_or_throw(const fs::path& folder, const Visit& visit) {
  std::error_code ignored;
  if (!for_each_child(folder, visit) && fs::is_directory(folder, ignored)) {
    throw UsageError("cannot list {}. Check its permissions, or narrow the pattern", folder.string());
  }
}

bool is_output_folder(const fs::path& folder) {
  std::error_code ignored;
  return fs::exists(folder / "__headrace", ignored) || fs::exists(folder / "__saturate", ignored);
}

class DiskTree final : public Tree {
 public:
  explicit DiskTree(const fs::path& folder) : base_(fs::canonical(folder.empty() ? "." : folder)) {}

  [[nodiscard]] const fs::path& base() const override { return base_; }
  void walk(const std::string& folder, Walk& walk) override { walk_folder(base_, folder, walk); }
  std::vector<std::string> match(const std::string& pattern) override { return match_wildcards(base_, pattern); }

  [[nodiscard]] bool is_folder(const std::string& name) const override {
    std::error_code ignored;
    return fs::is_directory(base_ / name, ignored);
  }

 private:
  fs::path base_;
};

}  // namespace

std::unique_ptr<Tree> disk_tree(const fs::path& folder) { return std::make_unique<DiskTree>(folder); }

bool is_output_name(std::string_view name) {
  return is_clutter(name) || (name.starts_with("part-") && name.ends_with(".parquet"));
}

void walk_folder(const fs::path& base, const std::string& folder, Walk& walk) {
  std::error_code ignored;
  // A link to the folder or to one above it would bring in everything around it.
  std::unordered_set<std::string> entered;
  for (fs::path above = fs::canonical(base / folder, ignored); above.has_relative_path();) {
    above = above.parent_path();
    entered.insert(above.native());
  }

  // Links wait until the real folders are done, so that a file is known by its real name where it has one.
  std::deque<std::string> waiting{folder};
  std::set<std::string> links;
  while (!waiting.empty() || !links.empty()) {
    if (waiting.empty()) waiting.push_back(std::move(links.extract(links.begin()).value()));
    const std::string current = std::move(waiting.front());
    waiting.pop_front();
    const fs::path real = fs::canonical(base / current, ignored);
    if (!real.empty() && !entered.insert(real.native()).second) continue;

    const bool holds_output = is_output_folder(real);
    const bool listed = for_each_child(real, [&](const fs::directory_entry& child, std::string_view name) {
      if (holds_output && is_output_name(name)) return;
      if (is_clutter(name)) {
        ++walk.clutter;
      } else if (!child.is_directory(ignored)) {
        walk.files.push_back(join(current, name));
      } else if (child.is_symlink(ignored)) {
        links.insert(join(current, name));
      } else {
        waiting.push_back(join(current, name));
      }
    });
    (listed ? walk.listed_folders : walk.unreadable_folders).push_back(current);
  }
}

bool has_wildcard(std::string_view pattern) { return pattern.find_first_of("*?[") != std::string_view::npos; }

std::vector<std::string> match_wildcards(const fs::path& base, std::string_view pattern) {
  std::error_code ignored;
  std::set<std::string> reached{""};
  for (const fs::path& part : fs::path(pattern)) {
    if (part.empty() || part == ".") continue;
    std::set<std::string> next;
    // A set keeps its iterators as it grows, and a folder sorts before what it holds, so ** meets what it adds.
    for (const std::string& folder : reached) {
      if (part == "**") {
        next.insert(folder);
        for_each_child_or_throw(base / folder, [&](const fs::directory_entry& child, std::string_view name) {
          if (is_clutter(name) || child.is_symlink(ignored) || !child.is_directory(ignored)) return;
          reached.insert(join(folder, name));
        });
      } else if (fs::exists(base / folder / part, ignored)) {
        next.insert(join(folder, part.native()));
      } else if (has_wildcard(part.native())) {
        const bool holds_output = is_output_folder(base / folder);
        for_each_child_or_throw(base / folder, [&](const fs::directory_entry&, std::string_view name) {
          if (is_clutter(name) || (holds_output && is_output_name(name))) return;
          if (fnmatch(part.c_str(), std::string(name).c_str(), 0) == 0) next.insert(join(folder, name));
        });
      }
    }
    reached = std::move(next);
  }
  return {reached.begin(), reached.end()};
}

}  // namespace headrace
