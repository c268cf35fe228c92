#include "headrace/measure/stages/chosen_files.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <span>

#include "headrace/base/background.h"
#include "headrace/base/file.h"
#include "headrace/base/file_system.h"
#include "headrace/base/url.h"
#include "headrace/corpus/buckets/s3.h"
#include "headrace/corpus/input/table.h"

namespace headrace {
namespace {

// Nothing unless it is a file.
std::optional<uint64_t> size_of(const Entry& entry) {
  if (entry.known_size()) return entry.known_size();
  const fs::path path = entry.path();
  if (is_url(path.native())) {
    const std::optional<FileEntry> found = open_file_system(path)->find(path);
    return found && !found->folder ? std::optional(found->size) : std::nullopt;
  }
  std::error_code error;
  const uint64_t size = fs::file_size(path, error);
  return error ? std::nullopt : std::optional(size);
}

// Replaces an inventory by its shards.
void add_entry(const Entry& entry, const ListingRules& rules, std::vector<Entry>& entries) {
  if (entry.kind == FileKind::parquet) {
    const SourceOptions options = {.kind = rules.media};
    if (const auto shards = entry.named ? read_inventory(entry, options) : std::nullopt) {
      entries.insert(entries.end(), shards->begin(), shards->end());
      return;
    }
    if (const std::string why = rules.every_file ? "" : survey_table(entry, options).unusable; !why.empty()) {
      if (entry.named) throw UsageError("{} is neither a shard inventory nor a table of media.", entry.path().string());
      return;
    }
  }
  entries.push_back(entry);
}

ChosenFiles choose(const std::vector<std::string>& inputs, const ListingRules& rules, size_t most) {
  ChosenFiles chosen;
  std::vector<Entry> entries;
  for (const std::string& input : inputs) {
    const Listing listing = list_input(input, rules);
    chosen.missing.insert(chosen.missing.end(), listing.missing.begin(), listing.missing.end());
    for (const Entry& entry : listing.entries) add_entry(entry, rules, entries);
  }
  std::set<std::string> seen;
  std::erase_if(entries, [&](const Entry& entry) { return !seen.insert(entry.path()).second; });

  std::vector<std::optional<uint64_t>> sizes(entries.size());
  for_each_at_once(entries.size(), [&](size_t at) { sizes[at] = size_of(entries[at]); });
  for (size_t at = 0; at < entries.size(); ++at) {
    if (const std::optional<uint64_t> size = sizes[at]; !size) {
      chosen.missing.push_back(entries[at].path());
    } else if (chosen.existing++ < most) {
      chosen.entries.emplace_back(std::move(entries[at])).listed_size = *size;
    }
  }
  return chosen;
}

}  // namespace

std::string ChosenFiles::describe_missing(std::string_view nouns) const {
  constexpr size_t kMostNamed = 20;
  return fmt::format("{} of the {} {} {} missing: {}{}", missing.size(), existing + missing.size(), nouns,
                     missing.size() == 1 ? "is" : "are",
                     fmt::join(std::span(missing).first(std::min(missing.size(), kMostNamed)), ", "),
                     missing.size() > kMostNamed ? ", ..." : "");
}

ChosenFiles choose_files(const std::vector<std::string>& inputs, ListingRules rules, size_t most) {
  use_buckets();
  rules.note_missing = true;
  ChosenFiles chosen;
  try {
    chosen = choose(inputs, rules, most);
  } catch (const Error& error) {
    throw UsageError("{}", error.what());
  } catch (const fs::filesystem_error& error) {
    throw UsageError("cannot read {}: {}", error.path1().string(), error.code().message());
  }
  if (!chosen.entries.empty()) return chosen;
  if (chosen.missing.size() == 1) throw UsageError("{} does not exist", chosen.missing[0]);
  if (!chosen.missing.empty()) throw UsageError("{}", chosen.describe_missing("files"));
  throw UsageError("{} holds no {}", fmt::join(inputs, ", "), rules.every_file ? "files" : "shards or media");
}

}  // namespace headrace
