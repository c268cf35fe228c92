#include "headrace/cli/tune/saved_profile.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "headrace/base/error.h"
#include "headrace/base/file.h"
#include "headrace/base/log.h"
#include "headrace/corpus/output/store.h"
#include "headrace/measure/tune/findings_text.h"
#include "headrace/text/utf8.h"

namespace headrace {
namespace {

constexpr auto kUnsavedFlags = std::to_array<std::string_view>({"limit", "shard", "api-key"});
constexpr auto kPathFlags = std::to_array<std::string_view>({"model", "questions", "calibration", "prompt-file"});
constexpr size_t kMostFlagBytes = 12 << 10;  // the rest of what a profile may hold is for comments

bool is_control(char byte) { return static_cast<unsigned char>(byte) < ' ' || byte == '\x7F'; }

std::string in_quotes(const std::string& text) {
  std::string spelled = "\"";
  for (const char byte : text) {
    if (byte == '"' || byte == '\\') spelled += '\\';
    if (is_control(byte)) {
      spelled += byte == '\n' ? "\\n" : fmt::format("\\u{:04X}", static_cast<int>(byte));
    } else {
      spelled += byte;
    }
  }
  return spelled + '"';
}

std::string comment(std::string text) {
  constexpr size_t kLongest = 300;
  std::ranges::replace_if(text, is_control, ' ');
  return "# " + replace_invalid_utf8(text.substr(0, kLongest)) + '\n';
}

bool is_repeated(const JobCall& call, const std::string& name) {
  return std::ranges::count(call.flags, name, &FlagValue::name) > 1;
}

// Paths are made absolute, so that the profile works from any folder.
std::string spell_flags(const JobCall& call) {
  std::string text;
  for (const auto& [name, given] : call.flags) {
    if (std::ranges::count(kUnsavedFlags, name) > 0) continue;
    std::error_code missing;
    const bool is_path = std::ranges::count(kPathFlags, name) > 0 && fs::exists(given, missing);
    const std::string value = is_path ? fs::absolute(given).string() : given;
    if (is_repeated(call, name)) {
      text += comment(fmt::format("Give this beside --profile: --{} {}", name, in_quotes(value)));
    } else {
      text += fmt::format("{} = {}\n", name, is_bare_value(value) ? value : in_quotes(value));
    }
  }
  return text;
}

}  // namespace

void check_profile_path(const std::string& path, const JobCall& call, const std::string& labels) {
  std::error_code missing;
  const bool is_special = fs::exists(path, missing) && !fs::is_regular_file(path, missing);
  if (is_special || !fs::path(path).has_filename() || path.find("://") != std::string::npos) {
    throw UsageError("--save must name a plain file on a disk, such as profile.toml, not {}.", path);
  }
  std::vector<std::string> read = call.inputs;
  read.push_back(labels);
  for (const FlagValue& flag : call.flags) {
    if (std::ranges::count(kPathFlags, flag.name) > 0) read.push_back(flag.value);
  }
  for (const std::string& file : read) {
    if (fs::equivalent(path, file, missing)) throw UsageError("--save would replace {}. Give it another name.", file);
  }
  check_folder_writable(fs::absolute(path).parent_path());
  if (spell_flags(call).size() > kMostFlagBytes) {
    throw UsageError("these flags are too long for a profile. Put a long prompt in a file, for --prompt-file.");
  }
}

void save_profile(const std::string& path, const JobCall& call, const std::vector<std::string>& comments) {
  std::string text;
  for (const std::string& line : comments) text += comment(line);
  make_folders(fs::absolute(path).parent_path());
  write_file_atomically(path, text + '\n' + spell_flags(call));
  for (std::string last; const FlagValue& flag : call.flags) {
    if (!is_repeated(call, flag.name) || std::exchange(last, flag.name) == flag.name) continue;
    log::warn("A profile has one value for a flag, so give every --{} again beside it.", flag.name);
  }
}

}  // namespace headrace
