#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>

#include "headrace/remote/endpoint_client.h"
#include "headrace/tasks/task.h"

namespace headrace::python {

// Where the pump's threads meet the one thread that runs Python's callbacks. That thread sends requests, takes their
// answers in batches, and settles each row once it has parsed the answer. So no other thread waits for the GIL.
// Rows are known by their positions, in the order in which they were sent.
class Relay : public Source, public Task {
 public:
  struct Outgoing {
    std::string id;
    std::optional<std::string> error;  // why there is no request
    EndpointCall call;
  };
  struct Answer {
    int64_t position = 0;
    std::optional<std::string> body;  // absent if the row has failed, and needs no settling
  };

  explicit Relay(EndpointClient& client) : client_(client) {}

  void send(Outgoing row);
  [[nodiscard]] bool has_room();
  void end_input();

  // Until there are answers, there is room if that is wanted, or wake() has been called.
  void wait(std::chrono::milliseconds most, bool for_room);
  void wake();
  std::vector<Answer> take_answers();
  void settle(int64_t position, Record record);

  // For the pump.
  std::optional<Row> next() override;
  [[nodiscard]] std::optional<int64_t> estimated_rows() const override { return std::nullopt; }
  [[nodiscard]] int64_t skipped_files() const override { return 0; }
  [[nodiscard]] Schema schema() const override { return {}; }
  Future<Record> run(Row row) override;
  void cancel() override;
  [[nodiscard]] std::vector<std::pair<std::string, Value>> totals() const override { return {}; }

 private:
  [[nodiscard]] bool half_empty() const;
  [[nodiscard]] bool enough_answers() const;
  void hand_over(Answer answer, const Promise<Record>& verdict);

  EndpointClient& client_;
  std::stop_source stop_;

  Outgoing current_;  // these two belong to the pump's reader, which runs each row before it reads the next
  int64_t position_ = -1;

  std::mutex mutex_;  // guards the rest
  std::condition_variable for_pump_;
  std::condition_variable for_python_;
  std::deque<Outgoing> outgoing_;
  size_t outgoing_bytes_ = 0;
  size_t unanswered_ = 0;  // rows that were sent
  std::vector<Answer> answers_;
  std::map<int64_t, Promise<Record>> verdicts_;
  bool input_ended_ = false;
  bool woken_ = false;
};

}  // namespace headrace::python
