#include "headrace/pipeline/stages.h"

#include <gmock/gmock.h>

namespace headrace {
namespace {

TEST(SlowestStage, IsTheOneWithMostRowsWhenThereIsNoRoom) {
  EXPECT_EQ(slowest_stage({.room = 10, .rows = 10, .ended = 1, .task = {.at_workers = 2}}), Stage::model);
  EXPECT_EQ(slowest_stage({.room = 10, .rows = 10, .ended = 1, .task = {.at_workers = 6}}), Stage::workers);
  EXPECT_EQ(slowest_stage({.room = 10, .rows = 10, .ended = 6, .task = {.at_workers = 1}}), Stage::output);
}

TEST(SlowestStage, IsTheInputWhileItLeavesTheRoomEmpty) {
  EXPECT_EQ(slowest_stage({.room = 10, .reading = true}), Stage::input);
  EXPECT_EQ(slowest_stage({.room = 10, .rows = 2, .reading = true}), Stage::input);
  EXPECT_EQ(slowest_stage({.room = 10, .rows = 9, .reading = true}), Stage::model);
}

TEST(SlowestStage, IsNotTheInputOnceThatHasEnded) {
  EXPECT_EQ(slowest_stage({.room = 10, .rows = 2}), Stage::model);
  EXPECT_EQ(slowest_stage({.room = 10}), Stage::output);
}

TEST(SlowestStage, BlamesTheInputForRowsReadAheadOnlyIfTheTaskCouldTakeThem) {
  EXPECT_EQ(slowest_stage({.room = 10, .rows = 74, .task = {.unfetched = 72}}), Stage::input);
  EXPECT_EQ(slowest_stage({.room = 10, .rows = 74, .task = {.unfetched = 64}}), Stage::model);
}

TEST(SlowestStage, IsAFullModelHoweverFewRowsFillIt) {
  EXPECT_EQ(slowest_stage({.room = 10, .rows = 1, .reading = true, .task = {.at_workers = 1, .model_full = true}}),
            Stage::model);
}

TEST(StageWatch, HasAnAnswerHoweverShortTheRun) {
  const HeldBack held = StageWatch([] { return Stage::output; }).finish();
  EXPECT_EQ(held.by, Stage::output);
  EXPECT_EQ(held.share, 1);
}

}  // namespace
}  // namespace headrace
