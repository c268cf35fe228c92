#include "headrace/cli/tune/references.h"

#include <algorithm>
#include <unordered_map>

#include "headrace/base/ascii.h"
#include "headrace/base/file.h"
#include "headrace/base/log.h"
#include "headrace/cli/tune/levers.h"
#include "headrace/tasks/labels.h"

namespace headrace {
namespace {

using Labels = std::unordered_map<std::string, std::vector<Label>>;
using Found = std::vector<std::optional<RowResult>>;  // for each row of the sample

// The same rows under the same ids, with the references for their text.
JobCall reading_column(const JobCall& call, const std::string& column) {
  if (call.job == "translate") return call.with({{"column", column}});
  return with_settings(call, {{"prompt-file", ""}, {"image-column", ""}, {"prompt", "{" + column + "}"}});
}

Found from_column(const JobCall& call, const std::string& column, int64_t rows, const std::vector<RowInput>& sample) {
  std::unordered_map<std::string, size_t> places;
  for (size_t at = 0; at < sample.size(); ++at) places.emplace(sample[at].id, at);
  Found found(sample.size());
  read_rows(reading_column(call, column), [&](const Row& row) {
    const auto place = places.find(row.id);
    if (place != places.end() && row.text && !trim(*row.text).empty())
      found[place->second] = RowResult{.text = *row.text};
    return --rows > 0;
  });
  return found;
}

// Rows are named as for calibrate.
Labels labels_of(const JobCall& call, const std::string& path, const Questions& questions) {
  std::string column = given_flag(call, "id-column");
  if (column.empty()) column = given_flag(call, "column");
  return read_labels(path, {.column = column.empty() ? "id" : column, .numbers_too = true}, questions);
}

Found from_labels(const JobCall& call, const std::string& path, const std::vector<RowInput>& sample) {
  const Questions questions = read_questions(given_flag(call, "questions"));
  const Labels labels = labels_of(call, path, questions);
  std::vector<size_t> first_branches = {0};
  for (const Question& question : questions) first_branches.push_back(first_branches.back() + question.branches());
  Found found(sample.size());
  for (size_t at = 0; at < sample.size(); ++at) {
    auto row = labels.find(std::string(trim(sample[at].id)));
    if (row == labels.end()) row = labels.find(std::string(trim(sample[at].description)));
    if (row == labels.end()) continue;
    found[at] = RowResult{.answers = std::vector<BranchAnswer>(first_branches.back())};
    for (const Label& label : row->second) {
      std::vector<double>& shares = found[at]->answers[first_branches[label.question] + label.branch].probabilities;
      shares.assign(questions[label.question].outcomes().size(), 0);
      shares[label.truth] = 1;
    }
  }
  return found;
}

Found from_transcripts(const std::vector<RowInput>& sample) {
  Found found(sample.size());
  for (size_t at = 0; at < sample.size(); ++at) {
    if (!sample[at].reference.empty()) found[at] = RowResult{.text = sample[at].reference};
  }
  return found;
}

// A job passes over a manifest that lies in its folder, but that is where the transcripts are. Empty if there is none.
fs::path manifest_in_folder(const JobCall& call) {
  if (call.job != "transcribe" || call.inputs.size() != 1) return {};
  for (const char* name : {"manifest.jsonl", "manifest.json", "metadata.jsonl"}) {
    const fs::path manifest = fs::path(call.inputs[0]) / name;
    if (std::error_code missing; fs::is_regular_file(manifest, missing)) return manifest;
  }
  return {};
}

// A file that the manifest cuts into pieces has no one transcript.
Found from_manifest(const JobCall& call, const fs::path& manifest, const std::vector<RowInput>& sample) {
  const auto key = [](const fs::path& path) { return fs::absolute(path).lexically_normal().string(); };
  std::unordered_map<std::string, size_t> places;
  for (size_t at = 0; at < sample.size(); ++at) places.emplace(key(manifest.parent_path() / sample[at].id), at);
  Found found(sample.size());
  const auto take = [&](const Row& row) {
    const auto* file = std::get_if<FileRange>(&row.media.bytes);
    const auto place = file == nullptr || file->path.empty() ? places.end() : places.find(key(file->path));
    if (place == places.end() || !row.reference) return true;
    found[place->second] = RowResult{.text = *row.reference};
    if (row.media.offset_seconds > 0) found[places.extract(place).mapped()].reset();
    return true;
  };
  JobCall listed = with_settings(call, {{"limit", ""}, {"shard", ""}});
  listed.inputs = {manifest.string()};
  try {
    read_rows(listed, take);
  } catch (const UsageError& error) {
    log::warn("{} gives no transcripts: {}", manifest.string(), error.what());
  }
  return found;
}

References from_exact_setting(const JobCall& call, size_t rows) {
  References references{.metric = chrf, .measure = "chrF"};
  if (call.job == "transcribe") references = {.metric = word_accuracy, .measure = "one less the error rate"};
  if (call.job == "score") references = {.metric = shared_probability, .measure = "shared probability"};
  references.measure += " against the results at fp32";
  for (size_t at = 0; at < rows; ++at) references.places.push_back(static_cast<int>(at));
  return references;
}

}  // namespace

void check_references(const JobCall& call, const ReferenceOptions& options) {
  if (!options.labels.empty()) from_labels(call, options.labels, {});
  if (options.column.empty()) return;
  try {
    check_trial(reading_column(call, options.column), true);
  } catch (const UsageError& error) {
    throw UsageError("--reference-column {} cannot be read: {}", options.column, error.what());
  }
}

References find_references(const JobCall& call, const ReferenceOptions& options, const InputSurvey& survey,
                           const std::vector<RowInput>& sample) {
  References references{.metric = word_accuracy, .measure = "one less the error rate against the input's transcripts"};
  Found found = from_transcripts(sample);
  if (!options.column.empty()) {
    references = {.metric = chrf, .measure = "chrF against the column " + options.column};
    found = from_column(call, options.column, survey.rows, sample);
  } else if (!options.labels.empty()) {
    references = {.metric = label_accuracy, .measure = "accuracy against " + options.labels};
    found = from_labels(call, options.labels, sample);
  } else if (const fs::path manifest = manifest_in_folder(call); !manifest.empty()) {
    references.measure = "one less the error rate against " + manifest.string();
    const Found listed = from_manifest(call, manifest, sample);
    for (size_t at = 0; at < found.size(); ++at) {
      if (!found[at]) found[at] = listed[at];
    }
  }
  for (size_t at = 0; at < found.size(); ++at) {
    if (!found[at]) continue;
    references.places.push_back(static_cast<int>(at));
    references.results.push_back(std::move(*found[at]));
  }
  const size_t count = references.places.size();
  const bool asked =
      !options.column.empty() || !options.labels.empty() || !given_flag(call, "reference-column").empty();
  if (count >= kFewestTuneRows && (asked || 2 * count >= sample.size())) return references;
  if (!asked) return from_exact_setting(call, sample.size());
  throw UsageError("only {} of the {} rows drawn have a reference, and tune needs {}. Give it rows that have one.",
                   count, sample.size(), kFewestTuneRows);
}

}  // namespace headrace
