#include "headrace/cli/server_task.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

namespace headrace {
namespace {

using Start = std::function<void(const std::function<void()>&)>;

class ServerTask final : public Task {
 public:
  ServerTask(std::unique_ptr<Task> task, const ServerBackend& server, Start start)
      : task_(std::move(task)), server_(server), start_(std::move(start)) {
    if (server.launches()) watcher_ = std::jthread([this](const std::stop_token& stop) { watch(stop); });
  }

  [[nodiscard]] Schema schema() const override { return task_->schema(); }
  [[nodiscard]] double partial_rows() const override { return task_->partial_rows(); }
  [[nodiscard]] std::vector<std::pair<std::string, Value>> totals() const override { return task_->totals(); }

  void cancel() override {
    cancelled_ = true;
    task_->cancel();
  }

  Future<Record> run(Row row) override {
    if (!server_.started()) {
      start_([this] {
        if (cancelled_) throw Cancelled();
      });
    }
    try {
      Record record = co_await task_->run(std::move(row));
      if (record.prompt_tokens == 0 && record.completion_tokens == 0) {
        record.prompt_tokens = record.completion_tokens = -1;
      }
      co_return record;
    } catch (const Error&) {
      server_.check_running();
      throw;
    }
  }

 private:
  // The client would take the server's end for an outage, and wait.
  void watch(const std::stop_token& stop) {
    std::mutex mutex;
    std::condition_variable_any never;
    std::unique_lock lock(mutex);
    try {
      while (!never.wait_for(lock, stop, std::chrono::milliseconds(200), [&] { return stop.stop_requested(); })) {
        server_.check_running();
      }
    } catch (const Error&) {
      task_->cancel();
    }
  }

  std::unique_ptr<Task> task_;
  const ServerBackend& server_;
  Start start_;
  std::atomic<bool> cancelled_ = false;
  std::jthread watcher_;
};

}  // namespace

std::unique_ptr<Task> mind_server(std::unique_ptr<Task> task, const ServerBackend& server, Start start) {
  return std::make_unique<ServerTask>(std::move(task), server, std::move(start));
}

}  // namespace headrace
