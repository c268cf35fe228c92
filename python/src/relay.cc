#include "relay.h"

#include <utility>

namespace headrace::python {
namespace {

// Of requests that are made and not yet started.
constexpr size_t kMostRows = 128;
constexpr size_t kMostBytes = size_t{32} << 20;

// A batch costs Python as much as several rows do, so the first answer waits this long for company.
constexpr std::chrono::milliseconds kLinger{2};

}  // namespace

void Relay::send(Outgoing row) {
  const std::scoped_lock lock(mutex_);
  outgoing_bytes_ += row.call.body.size();
  outgoing_.push_back(std::move(row));
  ++unanswered_;
  for_pump_.notify_one();
}

bool Relay::has_room() {
  const std::scoped_lock lock(mutex_);
  return outgoing_.size() < kMostRows && outgoing_bytes_ < kMostBytes && !stop_.stop_requested();
}

bool Relay::half_empty() const {
  return outgoing_.size() <= kMostRows / 2 && outgoing_bytes_ <= kMostBytes / 2 && !stop_.stop_requested();
}

void Relay::end_input() {
  const std::scoped_lock lock(mutex_);
  input_ended_ = true;
  for_pump_.notify_one();
}

void Relay::wait(std::chrono::milliseconds most, bool for_room) {
  std::unique_lock lock(mutex_);
  const auto called = [&] { return woken_ || (for_room && half_empty()); };
  for_python_.wait_for(lock, most, [&] { return called() || !answers_.empty(); });
  if (!answers_.empty()) for_python_.wait_for(lock, kLinger, [&] { return called() || enough_answers(); });
  woken_ = false;
}

// As many as are still with the server, which would otherwise run dry.
bool Relay::enough_answers() const { return answers_.size() + outgoing_.size() >= unanswered_; }

void Relay::wake() {
  const std::scoped_lock lock(mutex_);
  woken_ = true;
  for_python_.notify_one();
}

std::vector<Relay::Answer> Relay::take_answers() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(answers_, {});
}

void Relay::settle(int64_t position, Record record) {
  std::unique_lock lock(mutex_);
  auto verdict = verdicts_.extract(position);
  lock.unlock();
  if (verdict) verdict.mapped().set_value(std::move(record));
}

std::optional<Row> Relay::next() {
  std::unique_lock lock(mutex_);
  for_pump_.wait(lock, [this] { return !outgoing_.empty() || input_ended_ || stop_.stop_requested(); });
  if (outgoing_.empty() || stop_.stop_requested()) return std::nullopt;
  const bool was_half_empty = half_empty();
  current_ = std::move(outgoing_.front());
  outgoing_.pop_front();
  outgoing_bytes_ -= current_.call.body.size();
  ++position_;
  if (!was_half_empty && half_empty()) for_python_.notify_one();
  // As the row's text, the body counts towards the pump's limit on bytes.
  return Row{.id = std::move(current_.id), .text = std::move(current_.call.body)};
}

Future<Record> Relay::run(Row row) {
  Answer answer{.position = position_};
  const Promise<Record> verdict;
  try {
    if (current_.error) throw RowError("{}", *current_.error);
    EndpointCall call = std::move(current_.call);
    call.body = std::move(*row.text);
    call.stop = stop_.get_token();
    answer.body = (co_await client_.post(std::move(call))).body;
  } catch (const RowError&) {
    hand_over(std::move(answer), verdict);
    throw;
  }
  hand_over(std::move(answer), verdict);
  co_return co_await verdict.future();
}

void Relay::hand_over(Answer answer, const Promise<Record>& verdict) {
  const std::scoped_lock lock(mutex_);
  if (stop_.stop_requested()) throw Cancelled();
  if (answer.body) verdicts_.emplace(answer.position, verdict);
  answers_.push_back(std::move(answer));
  --unanswered_;
  if (answers_.size() == 1 || enough_answers()) for_python_.notify_one();
}

void Relay::cancel() {
  stop_.request_stop();
  std::unique_lock lock(mutex_);
  auto verdicts = std::exchange(verdicts_, {});
  answers_.clear();
  for_pump_.notify_one();
  lock.unlock();
  for (auto& [position, verdict] : verdicts) verdict.set_error(std::make_exception_ptr(Cancelled()));
}

}  // namespace headrace::python
