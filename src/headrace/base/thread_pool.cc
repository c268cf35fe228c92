#include "headrace/base/thread_pool.h"

#include <exception>

#include "headrace/base/system.h"
#include "headrace/base/thread_name.h"

namespace headrace {
namespace {

// Longer than the gaps between the loops of a decoding step, which a sleep and a wake-up would dwarf.
constexpr double kSpinSeconds = 300e-6;

// Yields now and then, in case the thread that we wait for has no core.
void relax(int turn) {
  if (turn % 64 == 63) std::this_thread::yield();
#if defined(__x86_64__)
  __builtin_ia32_pause();
#endif
}

}  // namespace

struct ThreadPool::Loop {
  FunctionRef<void(int)> body;
  int count;
  std::atomic<int> next = 0;
  std::atomic_flag failed;
  std::exception_ptr failure;

  void run() {
    try {
      for (int i = next++; i < count; i = next++) body(i);
    } catch (...) {
      if (!failed.test_and_set()) failure = std::current_exception();
    }
  }
};

ThreadPool::ThreadPool(int lanes, int helpers) : lanes_(lanes) {
  for (int i = 0; i < helpers; ++i) {
    helpers_.emplace_back([this] {
      name_this_thread("helper");
      help_until([this] { return stopping_.load(); });
    });
  }
}

ThreadPool::~ThreadPool() {
  stopping_ = true;
  wake();
}

void ThreadPool::parallel_for(int lane, int count, FunctionRef<void(int)> body) {
  if (count <= 1 || idle() == 0) {
    for (int i = 0; i < count; ++i) body(i);
    return;
  }
  Loop loop{.body = body, .count = count};
  lanes_[lane].loop = &loop;
  wake();
  loop.run();
  lanes_[lane].loop = nullptr;
  for (int turn = 0; lanes_[lane].visitors > 0; ++turn) relax(turn);
  if (loop.failure) std::rethrow_exception(loop.failure);
}

bool ThreadPool::help() {
  // Stands for a loop whose pieces are all taken. It keeps idle threads awake for the next, and since they only read
  // it, they do not fight its owner for the lane's cache line.
  static constexpr auto kNothing = [](int) {};
  static Loop spent{.body = kNothing, .count = 0};
  bool helped = false;
  for (Lane& lane : lanes_) {
    const Loop* seen = lane.loop;
    helped |= seen != nullptr;
    if (seen == nullptr || seen == &spent) continue;
    // Counted before the loop is read again, so its owner cannot return while we hold it.
    ++lane.visitors;
    if (Loop* loop = lane.loop; loop != nullptr && loop != &spent) {
      loop->run();
      lane.loop.compare_exchange_strong(loop, &spent);
    }
    --lane.visitors;
  }
  return helped;
}

void ThreadPool::help_until(FunctionRef<bool()> done) {
  ++idle_;
  Stopwatch without_work;
  for (int turn = 0; !done(); ++turn) {
    if (help()) {
      without_work = {};
    } else if (without_work.seconds() < kSpinSeconds) {
      relax(turn);
    } else {
      const uint32_t seen = wakes_;
      ++sleeping_;
      if (!done() && !help()) wakes_.wait(seen);
      --sleeping_;
      without_work = {};
    }
  }
  --idle_;
}

void ThreadPool::wake() {
  // A thread is counted before its last look for work. Writing nothing spares the line that every loop reads.
  if (sleeping_ == 0) return;
  ++wakes_;
  wakes_.notify_all();
}

}  // namespace headrace
