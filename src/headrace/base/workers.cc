#include "headrace/base/workers.h"

#include "headrace/base/thread_name.h"

namespace headrace {

Workers::Workers(int count) {
  for (int i = 0; i < count; ++i) threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
}

// A wake-up costs more than all else that a poster does. So only the first in the queue brings one, and each worker
// that leaves more behind wakes the next.
void Workers::post(std::coroutine_handle<> coroutine) {
  // Notified under the lock: once the coroutine runs, it may finish the job and so have this object destroyed.
  const std::scoped_lock lock(mutex_);
  ++load_;
  ready_.push_back(coroutine);
  if (ready_.size() == 1) posted_.notify_one();
}

void Workers::work(const std::stop_token& stop) {
  name_this_thread("worker");
  std::unique_lock lock(mutex_);
  while (posted_.wait(lock, stop, [this] { return !ready_.empty(); })) {
    const std::coroutine_handle<> coroutine = ready_.front();
    ready_.pop_front();
    const bool more = !ready_.empty();
    lock.unlock();
    if (more) posted_.notify_one();
    coroutine.resume();
    --load_;
    lock.lock();
  }
}

}  // namespace headrace
