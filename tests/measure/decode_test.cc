#include <gmock/gmock.h>

#include "headrace/measure/stages/decode_results.h"

namespace headrace {
namespace {

using testing::Contains;
using testing::HasSubstr;
using testing::Not;

WorkerRuns timed(int workers, double seconds, double cached = 1) {
  return {workers, {{.decoded = {.samples = 1, .audio_seconds = 100}, .seconds = seconds, .cached_share = cached}}};
}

std::vector<std::string> notes_on(const std::vector<WorkerRuns>& counts) {
  std::vector<std::string> notes;
  for (const ReportBlock& block : describe_decoding(counts, {.entries = std::vector<Entry>(8)}, 8)) {
    if (const auto* note = std::get_if<ReportNote>(&block)) notes.push_back(note->text);
  }
  return notes;
}

TEST(DecodeResults, TheGainStopsAtTheFewestWorkersThatAreNearlyTheQuickest) {
  EXPECT_THAT(notes_on({timed(8, 4.0), timed(1, 8.0), timed(2, 4.2), timed(4, 3.9)}),
              Contains(HasSubstr("The gain stops at 2 workers")));
}

TEST(DecodeResults, AFlatStepBeforeAGainIsNotWhereItStops) {
  EXPECT_THAT(notes_on({timed(1, 8.0), timed(2, 7.9), timed(4, 3.0)}), Contains(HasSubstr("still grows at 4 workers")));
}

TEST(DecodeResults, TimingsThatHadDifferentPageCachesGetAWarning) {
  EXPECT_THAT(notes_on({timed(1, 8.0, 0.4), timed(2, 4.0)}), Contains(HasSubstr("from 40% to 100%")));
  EXPECT_THAT(notes_on({timed(1, 8.0, 0), timed(2, 4.0, 0)}), Not(Contains(HasSubstr("page cache"))));
}

}  // namespace
}  // namespace headrace
