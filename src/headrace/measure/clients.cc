#include "headrace/measure/clients.h"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <unordered_map>

#include "headrace/base/error.h"

namespace headrace {
namespace {

// Both ends of the pump, since an answer lets its client send more rows.
class Exchange final : public Source, public Sink {
 public:
  Exchange(const std::vector<Row>& rows, const std::vector<Client>& clients, const std::function<double()>& now)
      : rows_(rows), now_(now) {
    for (const Client& client : clients) {
      for (const RowPlaces& places : client) {
        requests_.push_back({.places = &places, .first = request_of_.size(), .last = &places == &client.back()});
        request_of_.insert(request_of_.end(), places.size(), requests_.size() - 1);
      }
    }
    served_.records.resize(request_of_.size());
    served_.request_seconds.resize(requests_.size());
    start_ = now_();
    for (size_t at = 0; at < requests_.size(); ++at) {
      if (at == 0 || requests_[at - 1].last) send(at, start_);
    }
  }

  std::optional<Row> next() override {
    std::unique_lock lock(mutex_);
    sent_.wait(lock, [&] { return !waiting_.empty() || started_.size() == request_of_.size() || ended_; });
    if (waiting_.empty()) return std::nullopt;
    const size_t item = started_.emplace_back(waiting_.front());
    waiting_.pop_front();
    const Pending& request = requests_[request_of_[item]];
    Row row = rows_.at((*request.places)[item - request.first]);
    // The pump would drop a repeated id. The first keeps its own, from which sampling takes its seed.
    if (uses_[row.id]++ > 0) row.id += fmt::format("\n{}", item);
    return row;
  }
  [[nodiscard]] std::optional<int64_t> estimated_rows() const override { return std::ssize(request_of_); }
  [[nodiscard]] int64_t skipped_files() const override { return 0; }

  void write(int64_t position, Record record) override {
    const std::scoped_lock lock(mutex_);
    const size_t item = started_.at(position);
    served_.records[item] = std::move(record);
    const size_t at = request_of_[item];
    Pending& request = requests_[at];
    if (++request.answered < request.places->size()) return;
    const double time = now_();
    served_.request_seconds[at] = time - request.sent;
    served_.seconds = time - start_;
    if (!request.last) send(at + 1, time);
  }

  void flush() override {
    const std::scoped_lock lock(mutex_);
    ended_ = true;
    sent_.notify_one();
  }

  Served take() { return std::move(served_); }

 private:
  struct Pending {
    const RowPlaces* places;
    size_t first;  // among all items
    bool last;     // of its client
    double sent = 0;
    size_t answered = 0;
  };

  void send(size_t at, double time) {
    Pending& request = requests_[at];
    request.sent = time;
    for (size_t row = 0; row < request.places->size(); ++row) waiting_.push_back(request.first + row);
    sent_.notify_one();
  }

  const std::vector<Row>& rows_;
  const std::function<double()>& now_;
  std::vector<size_t> request_of_;  // for each item
  double start_ = 0;

  std::mutex mutex_;  // guards the rest
  std::condition_variable sent_;
  std::vector<Pending> requests_;
  std::deque<size_t> waiting_;
  std::vector<size_t> started_;  // by the pump's positions
  std::unordered_map<std::string, int> uses_;
  bool ended_ = false;
  Served served_;
};

}  // namespace

Served serve_clients(const std::vector<Row>& rows, const std::vector<Client>& clients, Task& task,
                     const PumpOptions& limits, const std::function<double()>& now) {
  PumpOptions options = limits;
  options.fail_fast = false;  // it would hold back the answers that clients wait for
  IdSet ids;
  Exchange exchange(rows, clients, now);
  const PumpResult result = pump(exchange, task, exchange, std::move(ids), options);
  if (result.failure) std::rethrow_exception(result.failure);
  if (result.interrupted) throw Cancelled();
  return exchange.take();
}

Client cycle_rows(int rows, int first, int total, int size) {
  Client client;
  for (int item = 0; item < total; ++item) {
    if (item % size == 0) client.emplace_back();
    client.back().push_back((first + item) % rows);
  }
  return client;
}

}  // namespace headrace
