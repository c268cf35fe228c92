#include "headrace/base/background.h"

#include <deque>

namespace headrace {

std::stop_token& this_thread_stop() {
  thread_local std::stop_token stop;
  return stop;
}

void for_each_at_once(size_t count, const std::function<void(size_t)>& work) {
  constexpr size_t kAtOnce = 16;
  std::deque<Background<void>> running;
  for (size_t next = 0; next < count || !running.empty(); running.pop_front()) {
    for (; next < count && running.size() < kAtOnce; ++next) running.emplace_back([&work, next] { work(next); });
    running.front().get();
  }
}

}  // namespace headrace
