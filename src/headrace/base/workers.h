#pragma once

#include <atomic>
#include <condition_variable>
#include <coroutine>
#include <deque>
#include <mutex>
#include <stop_token>
#include <thread>
#include <vector>

namespace headrace {

// The threads on which rows' coroutines decode media and assemble results.
class Workers {
 public:
  explicit Workers(int count);

  // `co_await workers.resume()` goes on in one of these threads.
  auto resume() {
    struct Hop : std::suspend_always {
      Workers* workers;
      void await_suspend(std::coroutine_handle<> coroutine) const { workers->post(coroutine); }
    };
    return Hop{{}, this};
  }

  // The coroutines that are running here or waiting to.
  [[nodiscard]] int load() const { return load_; }

 private:
  void post(std::coroutine_handle<> coroutine);
  void work(const std::stop_token& stop);

  std::atomic<int> load_ = 0;
  std::mutex mutex_;
  std::condition_variable_any posted_;
  std::deque<std::coroutine_handle<>> ready_;
  std::vector<std::jthread> threads_;
};

}  // namespace headrace
