#include <gtest/gtest.h>

#include <algorithm>
#include <future>
#include <latch>

#include "base/std_future.h"
#include "headrace/base/error.h"
#include "headrace/base/future.h"
#include "headrace/base/thread_pool.h"
#include "headrace/base/workers.h"

namespace headrace {
namespace {

TEST(ThreadPool, EveryIndexOfEveryLanesLoopsRunsOnce) {
  constexpr int kLanes = 3;
  constexpr int kLoops = 500;
  ThreadPool pool(kLanes, 2);
  std::vector<std::vector<int>> counts(kLanes, std::vector<int>(37));
  std::atomic<int> busy = kLanes;
  std::vector<std::jthread> lanes;
  lanes.reserve(kLanes);
  for (int lane = 0; lane < kLanes; ++lane) {
    lanes.emplace_back([&, lane] {
      for (int loop = 0; loop < kLoops * (lane + 1); ++loop)
        pool.parallel_for(lane, 37, [&](int i) { ++counts[lane][i]; });
      --busy;
      pool.wake();
      pool.help_until([&] { return busy == 0; });
    });
  }
  lanes.clear();
  for (int lane = 0; lane < kLanes; ++lane) EXPECT_EQ(counts[lane], std::vector<int>(37, kLoops * (lane + 1)));
}

TEST(ThreadPool, AnIdleThreadTakesPartOfALoop) {
  ThreadPool pool(1, 1);
  while (pool.idle() == 0) std::this_thread::yield();
  std::latch both(2);
  std::array<std::thread::id, 2> threads;
  pool.parallel_for(0, 2, [&](int i) {
    threads[i] = std::this_thread::get_id();
    both.arrive_and_wait();
  });
  EXPECT_NE(threads[0], threads[1]);
}

TEST(ThreadPool, AFailureInAnyThreadReachesTheLoopsOwner) {
  ThreadPool pool(1, 1);
  while (pool.idle() == 0) std::this_thread::yield();
  std::latch both(2);
  const auto fail = [&](int) {
    both.arrive_and_wait();
    throw Error("out of memory");
  };
  EXPECT_THROW(pool.parallel_for(0, 2, fail), Error);
}

Future<int> doubled(Future<int> input) { co_return 2 * co_await input; }

TEST(Future, AValueArrivesWhetherItIsSetBeforeOrAfterTheWait) {
  Promise<int> early;
  early.set_value(1);
  EXPECT_EQ(std_future(doubled(early.future())).get(), 2);

  Promise<int> late;
  std::future<int> result = std_future(doubled(doubled(late.future())));
  late.set_value(5);
  EXPECT_EQ(result.get(), 20);
}

TEST(Future, AnErrorPassesThroughEveryWaiter) {
  Promise<int> promise;
  std::future<int> result = std_future(doubled(promise.future()));
  promise.set_error(std::make_exception_ptr(Cancelled()));
  EXPECT_THROW(result.get(), Cancelled);
}

Future<int> moved_to(Workers& workers, std::thread::id origin) {
  co_await workers.resume();
  co_return std::this_thread::get_id() == origin ? 0 : 1;
}

TEST(Workers, CoroutinesGoOnInAnotherThread) {
  Workers workers(3);
  for (int i = 0; i < 2000; ++i) ASSERT_EQ(std_future(doubled(moved_to(workers, std::this_thread::get_id()))).get(), 2);
}

Future<int> meet(Workers& workers, std::latch& all) {
  co_await workers.resume();
  all.arrive_and_wait();
  co_return 1;
}

TEST(Workers, ABurstReachesEveryWorker) {
  constexpr int kWorkers = 8;
  Workers workers(kWorkers);
  for (int burst = 0; burst < 200; ++burst) {
    std::latch all(kWorkers);
    std::array<std::future<int>, kWorkers> meetings;
    for (std::future<int>& meeting : meetings) meeting = std_future(meet(workers, all));
    for (std::future<int>& meeting : meetings) ASSERT_EQ(meeting.get(), 1);
  }
}

}  // namespace
}  // namespace headrace
