#include "headrace/corpus/input/plan.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "headrace/base/background.h"
#include "headrace/base/error.h"
#include "headrace/base/file.h"
#include "headrace/base/file_system.h"
#include "headrace/base/input_file.h"
#include "headrace/base/log.h"
#include "headrace/base/resources.h"
#include "headrace/base/url.h"
#include "headrace/corpus/buckets/s3.h"
#include "headrace/corpus/input/manifest.h"
#include "headrace/corpus/input/table.h"
#include "headrace/corpus/input/tar.h"

namespace headrace {
namespace {

bool has_columns(const Entry& entry) { return entry.kind == FileKind::manifest || entry.kind == FileKind::parquet; }

// A missing shard stays in the plan, as an error row, so that workers deal the others alike wherever they run.
void report_missing(const Entry& inventory, std::vector<Entry>& shards) {
  constexpr size_t kMostNamed = 20;
  std::vector<std::string_view> missing;
  std::vector<Entry*> at_urls;
  for (Entry& shard : shards) {
    if (is_url(shard.path().native())) at_urls.push_back(&shard);
  }
  for_each_at_once(at_urls.size(), [&](size_t at) {
    const std::string url = at_urls[at]->path();
    at_urls[at]->listed_size = open_file_system(url)->find(url).value_or(FileEntry()).size;
  });
  std::error_code ignored;
  for (const Entry& shard : shards) {
    if (shard.listed_size == 0 && !fs::exists(shard.path(), ignored)) missing.push_back(shard.name);
  }
  if (missing.empty()) return;
  const std::string message = fmt::format(
      "{} of the {} shards in {} are missing: {}{}", missing.size(), shards.size(), inventory.path().string(),
      fmt::join(std::span(missing).first(std::min(missing.size(), kMostNamed)), ", "),
      missing.size() > kMostNamed ? ", ..." : "");
  if (missing.size() == shards.size()) throw UsageError("{}. A shard_dir is relative to the inventory", message);
  log::warn("{}", message);
}

struct Look {
  std::optional<std::vector<Entry>> shards;  // of an inventory
  Survey survey;
};

// At the manifests and tables, several at a time if they are slow to reach.
std::map<const Entry*, Look> look_at(const std::vector<Entry>& entries, const SourceOptions& options) {
  std::map<const Entry*, Look> looks;
  std::vector<const Entry*> tables;
  for (const Entry& entry : entries) {
    if (has_columns(entry)) looks.try_emplace(tables.emplace_back(&entry));
  }
  const auto look = [&](size_t at) {
    const Entry& entry = *tables[at];
    auto& [shards, survey] = looks.at(&entry);
    if (entry.kind == FileKind::parquet && entry.named) shards = read_inventory(entry, options);
    if (!shards) survey = (entry.kind == FileKind::manifest ? survey_manifest : survey_table)(entry, options);
  };
  if (tables.size() > 1 && disk_of(*tables[0]->base) != Disk::local) {
    for_each_at_once(tables.size(), look);
  } else {
    for (size_t at = 0; at < tables.size(); ++at) look(at);
  }
  return looks;
}

// Replaces inventories by their shards, and drops the manifests and tables that are no corpus.
void survey_entries(Listing& listing, const SourceOptions& options, Plan& plan, std::vector<std::string>& reasons) {
  std::vector<Entry> shards;
  std::map<const Entry*, Look> looks = look_at(listing.entries, options);
  std::erase_if(listing.entries, [&](const Entry& entry) {
    if (!has_columns(entry)) {
      plan.rows_outside_tars += entry.kind == FileKind::tar ? 0 : 1;
      return false;
    }
    plan.other_places.push_back(entry.name);
    auto& [listed, survey] = looks.at(&entry);
    if (listed) {
      report_missing(entry, *listed);
      shards.insert(shards.end(), listed->begin(), listed->end());
      return true;
    }
    if (survey.unusable.empty()) {
      plan.rows_outside_tars += survey.rows;
      if (survey.rows > 0) plan.other_places.pop_back();
      return survey.rows == 0;
    }
    if (entry.named) throw UsageError("{}", survey.unusable);
    reasons.push_back(survey.unusable);
    ++listing.skipped;
    return true;
  });
  listing.entries.insert(listing.entries.end(), shards.begin(), shards.end());
}

void add_input(const std::string& input, const SourceOptions& options, Plan& plan) {
  Listing listing = list_input(input, {.media = options.kind});
  std::vector<std::string> reasons;
  survey_entries(listing, options, plan, reasons);

  const auto has_rows = [&](const Entry& entry) {
    return entry.kind != FileKind::tar || tar_has_rows(entry, options.kind);
  };
  if (std::ranges::none_of(listing.entries, has_rows)) {
    std::string hint;
    if (listing.skipped > 0) hint = fmt::format(" ({} other files). A file is tried if you name it", listing.skipped);
    if (!listing.unnamed_manifest.empty()) hint = ". To read a manifest, name it: " + listing.unnamed_manifest;
    if (!reasons.empty()) hint = ". " + reasons[0];
    throw UsageError("{} holds no {}{}", input, names_of(options.kind).noun, hint);
  }
  if (!reasons.empty()) log::warn("skipping {} of the files in {}. {}", reasons.size(), input, reasons[0]);

  plan.skipped += listing.skipped;
  std::ranges::move(listing.folders, std::back_inserter(plan.other_places));
  if (plan.entries.empty()) {
    plan.entries = std::move(listing.entries);
  } else {
    std::ranges::move(listing.entries, std::back_inserter(plan.entries));
  }
}

// Renaming one of two files would make its id depend on the other arguments, and a later run would then resume wrongly.
// The name of a manifest or a table is only in the ids of its error rows, so train/manifest.jsonl and
// dev/manifest.jsonl can go by their whole paths.
void separate_names(std::vector<Entry>& entries) {
  std::vector<Entry*> sorted(entries.size());
  std::ranges::transform(entries, sorted.begin(), [](Entry& entry) { return &entry; });
  std::ranges::stable_sort(sorted, {}, &Entry::name);
  std::vector<Entry*> renamed;
  for (size_t i = 1; i < sorted.size(); ++i) {
    Entry& first = *sorted[i - 1];
    Entry& second = *sorted[i];
    if (first.name != second.name || *first.base == *second.base) continue;
    if (has_columns(first)) {
      renamed.insert(renamed.end(), {&first, &second});
    } else if (first.path() != second.path()) {
      throw UsageError(
          "{} and {} would share the id \"{}\". Give one folder that holds both, or one quoted pattern such as "
          "'corpus/{{a,b}}': ids are relative to that",
          first.path().string(), second.path().string(), first.name);
    }
  }
  for (Entry* entry : renamed) entry->name = entry->path();
}

}  // namespace

void check_media_places(const SourceOptions& options) {
  use_buckets();
  for (const std::string& place : options.media_from) {
    const std::string name = plain_name(place);
    if (is_url(name) ? !open_file_system(name)->find(name) : !fs::is_directory(name)) {
      throw UsageError("--media-from names {}, which is no folder", place);
    }
  }
}

Plan plan_inputs(const std::vector<std::string>& inputs, const SourceOptions& options) {
  if (inputs.empty()) throw UsageError("there is no input. Give a file, a folder or a pattern");
  Plan plan;
  try {
    check_media_places(options);
    for (const std::string& input : inputs) add_input(input, options, plan);
  } catch (const OutOfResources&) {
    throw;
  } catch (const Error& error) {
    throw UsageError("{}", error.what());
  } catch (const fs::filesystem_error& error) {
    throw UsageError("cannot read {}: {}", error.path1().string(), error.code().message());
  }
  separate_names(plan.entries);

  const bool any_columns = std::ranges::any_of(plan.entries, has_columns);
  if (!any_columns && !(options.id_column.empty() && options.media_column.empty())) {
    throw UsageError("{} is for manifests and Parquet tables, and the input has none",
                     options.id_column.empty() ? names_of(options.kind).flag : "--id-column");
  }
  return plan;
}

}  // namespace headrace
