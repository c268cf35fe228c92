#include "headrace/remote/client/window.h"

#include <gtest/gtest.h>

#include "simulated_server.h"

namespace headrace {
namespace {

class WindowAtCapacity : public testing::TestWithParam<int> {};

TEST_P(WindowAtCapacity, AShortJobReachesNineTenthsOfTheBestFixedWindow) {
  for (const double seconds : {0.25, 10.0}) {
    for (const double spread : {0.0, 0.5}) {
      const Simulation job{.capacity = GetParam(), .seconds = seconds, .spread = spread};
      EXPECT_GE(job.efficiency(), 0.9) << seconds << " s, with a spread of " << spread;
    }
  }
}

TEST_P(WindowAtCapacity, FailuresByChanceDoNotNarrowIt) {
  EXPECT_GE((Simulation{.capacity = GetParam(), .spread = 0.5, .failing = 0.1}.efficiency()), 0.9);
}

TEST_P(WindowAtCapacity, ItSettlesNearWhatAServerThatTurnsRequestsAwayTakes) {
  const Simulation job{.capacity = GetParam(), .seconds = 0.25, .spread = 0.5, .overload = Overload::rejects};
  EXPECT_GE(job.efficiency(), 0.9);
  EXPECT_LE(job.run().last_limit, 2 * GetParam());
}

INSTANTIATE_TEST_SUITE_P(, WindowAtCapacity, testing::Values(1, 8, 64, 256), testing::PrintToStringParamName());

TEST(Window, ACpuThatIsTwelveTimesSlowerWithItsFourSlotsInUseGetsOneRequest) {
  const Simulation job{.overload = Overload::collapses, .tells_slots = true};
  EXPECT_GE(job.efficiency(), 0.9);
  EXPECT_EQ(job.run().last_limit, 1);
}

TEST(Window, ItComesDownFromABlindStartThatDidHarm) {
  for (const Overload overload : {Overload::slows, Overload::collapses}) {
    const Simulation::Result result = Simulation{.overload = overload, .rows = 6000}.run();
    EXPECT_GE(result.widest, Window::kMostBlind);
    EXPECT_LE(result.last_limit, 2);
  }
}

TEST(Window, ItReachesItsMostOnAServerThatGainsFromThat) {
  EXPECT_EQ((Simulation{.capacity = 1024, .rows = 6000}.run().last_limit), Window::kMost);
}

TEST(Window, ItDoesNotWidenForAnInputThatCannotFillIt) {
  const Simulation job{.capacity = 256, .seconds = 0.02, .rows_per_second = 200};
  EXPECT_NEAR(job.run().rate, 200, 2);
  EXPECT_LE(job.run().widest, 64);
}

Window started_blindly() {
  Window window;
  window.set_slots(std::nullopt);
  window.sent(0, 1);
  window.advance(1);
  return window;
}

TEST(Window, PreemptionsNarrowItOnlyIfTheCacheIsFull) {
  Window window = started_blindly();
  window.observe({.running = 100, .cache_use = 0.5});
  window.observe({.running = 100, .cache_use = 0.5, .preemptions = 3});
  window.observe({.running = 100, .cache_use = 0.95, .preemptions = 3});
  EXPECT_EQ(window.limit(), 256);
  window.observe({.running = 100, .cache_use = 0.95, .preemptions = 4});
  EXPECT_EQ(window.limit(), 128);
}

TEST(Window, AQueueThatLastsTrimsItToALittleMoreThanIsRunning) {
  Window window = started_blindly();
  window.observe({.waiting = 224, .running = 32});
  EXPECT_EQ(window.limit(), 256);
  for (int look = 0; look < 10; ++look) window.observe({.waiting = window.limit() - 32.0, .running = 32});
  EXPECT_EQ(window.limit(), 48);
}

}  // namespace
}  // namespace headrace
