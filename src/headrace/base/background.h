#pragma once

// Work that mostly waits for a bucket or a mount, on threads of its own.

#include <chrono>
#include <cstddef>
#include <functional>
#include <future>
#include <memory>
#include <stop_token>
#include <thread>
#include <utility>

namespace headrace {

// Once a stop is requested of it, this thread's calls to a file system throw Cancelled.
std::stop_token& this_thread_stop();

// A value that is made while its owner does something else. Destroying it gives the work up, after the call in hand.
template <class T>
class Background {
 public:
  explicit Background(std::function<T()> work) {
    std::packaged_task<T()> task(std::move(work));
    result_ = task.get_future();
    thread_ = std::jthread([task = std::move(task)](const std::stop_token& stop) mutable {
      this_thread_stop() = stop;
      task();
    });
  }

  [[nodiscard]] bool ready() const { return result_.wait_for(std::chrono::seconds(0)) == std::future_status::ready; }

  // Once. Throws what the work threw.
  T get() {
    const std::stop_callback pass_on(this_thread_stop(), [this] { thread_.request_stop(); });
    return result_.get();
  }

 private:
  std::future<T> result_;
  std::jthread thread_;
};

// Calls `work` with each number below `count`, several at a time. Throws the failure of the lowest.
void for_each_at_once(size_t count, const std::function<void(size_t)>& work);

}  // namespace headrace
