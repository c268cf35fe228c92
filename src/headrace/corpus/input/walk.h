#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

// Paths here are relative to `base`. They are strings because a parsed path takes several times the memory.
namespace headrace {

struct Walk {
  std::vector<std::string> files;
  std::vector<std::string> listed_folders;
  std::vector<std::string> unreadable_folders;
  int64_t clutter = 0;
};

// Adds every file under `folder`, in no order. Links are followed, but no folder is entered twice. A job's own
// output is left out, and is not counted, so that a resumed run sees the input of the first.
void walk_folder(const std::filesystem::path& base, const std::string& folder, Walk& walk);

// Whether a job's output folder has a file or folder of this name for its own.
bool is_output_name(std::string_view name);

bool has_wildcard(std::string_view pattern);

// The files and folders that match, sorted. A part that is `**` stands for any number of folders, none of them links.
std::vector<std::string> match_wildcards(const std::filesystem::path& base, std::string_view pattern);

}  // namespace headrace
