#include "headrace/cli/tune/survey.h"

#include <algorithm>
#include <array>

#include "headrace/base/system.h"
#include "headrace/corpus/input/names.h"

namespace headrace {
namespace {

size_t bytes_held(const Media& media) {
  const auto* bytes = std::get_if<std::shared_ptr<const std::string>>(&media.bytes);
  return bytes != nullptr && *bytes ? (*bytes)->size() : 0;
}

// What its name does not tell may be either.
void note_kind(const Media& media, InputSurvey& survey) {
  constexpr std::array kStills = {"jpg", "jpeg", "png", "webp", "bmp", "tif", "tiff", "avif"};
  constexpr std::array kVideos = {"mp4", "mov", "mkv", "webm", "avi", "m4v", "mpg", "ts"};
  if (media.name.empty()) return;
  const auto has = [&](const char* extension) { return has_extension(media.name, extension); };
  survey.stills |= std::ranges::none_of(kVideos, has);
  survey.videos |= std::ranges::none_of(kStills, has);
}

}  // namespace

bool read_rows(const JobCall& call, const std::function<bool(const Row&)>& visit) {
  bool whole = true;
  call_job(call, [&](const JobOptions& options, const JobPlan& plan) {
    const std::unique_ptr<Corpus> corpus = plan.open(plan.inputs, options.source);
    while (const std::optional<Row> row = corpus->next()) {
      whole = visit(*row);
      if (!whole) break;
    }
    return kDoneStatus;
  });
  return whole;
}

// Each trial holds its rows in memory, where they count towards its peak.
InputSurvey survey_input(const JobCall& call, double seconds, std::optional<int64_t> rows) {
  constexpr int64_t kLeastRows = 64;
  constexpr int64_t kMostSampleRows = 8192;
  constexpr int64_t kMostSampleBytes = 128 << 20;
  InputSurvey survey;
  int64_t bytes = 1;
  std::optional<Stopwatch> clock;
  survey.whole = read_rows(call, [&](const Row& row) {
    if (!clock) clock.emplace();
    if (rows ? survey.rows == *rows : survey.rows >= kLeastRows && clock->seconds() > seconds) return false;
    ++survey.rows;
    bytes += static_cast<int64_t>(bytes_held(row.media) + (row.text ? row.text->size() : 0));
    if (call.job != "transcribe") note_kind(row.media, survey);
    for (const Media& media : row.prompted.media) {
      bytes += static_cast<int64_t>(bytes_held(media));
      note_kind(media, survey);
    }
    return true;
  });
  const int64_t fitting = std::clamp(kMostSampleBytes * survey.rows / bytes, kLeastRows / 4, kMostSampleRows);
  survey.sample_rows = static_cast<int>(std::min(survey.rows, fitting));
  return survey;
}

}  // namespace headrace
