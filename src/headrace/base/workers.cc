#include "headrace/base/workers.h"

namespace headrace {

Workers::Workers(int count) {
  for (int i = 0; i < count; ++i) threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
}

void Workers::post(std::coroutine_handle<> coroutine) {
  // Notified under the lock: once the coroutine runs, it may finish the job and so have this object destroyed.
  const std::scoped_lock lock(mutex_);
  ++load_;
  ready_.push_back(coroutine);
  posted_.notify_one();
}

void Workers::work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (posted_.wait(lock, stop, [this] { return !ready_.empty(); })) {
    const std::coroutine_handle<> coroutine = ready_.front();
    ready_.pop_front();
    lock.unlock();
    coroutine.resume();
    --load_;
    lock.lock();
  }
}

}  // namespace headrace
