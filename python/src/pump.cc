#include "headrace/pipeline/pump.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <atomic>
#include <future>

#include "gil.h"
#include "headrace/base/background.h"
#include "headrace/cli/server_stats.h"
#include "outputs.h"
#include "relay.h"

namespace headrace::python {
namespace {

constexpr std::chrono::milliseconds kLongestWait{50};

struct PumpSettings : EndpointOptions {
  bool retry_errors = false;
  int fail_fast = 0;
};

// One call of Python's pump(): the C++ pump, in a thread of its own from start() on.
class Run {
 public:
  explicit Run(const PumpSettings& settings)
      : settings_(settings), client_(EndpointClient::open(settings)), relay_(*client_) {}
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  ~Run() {
    stop();
    give_up_.request_stop();
    const WithoutGil released;
    if (result_.valid()) result_.wait();
  }

  std::optional<std::string> get(const std::string& route) {
    std::optional<std::string> body;
    const auto heed_stop = [this] {  // Ctrl-C does not reach a thread that prepares requests
      if (stopped_) throw Cancelled();
    };
    run_interruptibly([&](const std::stop_token&) { body = client_->get(route, heed_stop); });
    return body;
  }

  void start(nb::object output) {
    output_ = nb::cast<Output*>(output);
    output_owner_ = std::move(output);
    // As in the command: when a run resumes, only bad rows may be left.
    const bool fail_fast = settings_.fail_fast > 0 && output_->ids.size() == 0;
    result_ = std::async(std::launch::async, [this, fail_fast] { return work(fail_fast); });
  }

  // Here and not in the pump, so that no request is made for a row that is done.
  bool admit(std::string_view id) { return output_->ids.admit(id, settings_.retry_errors, met_); }

  void send(std::string id, std::string route, const nb::bytes& body, std::string content_type) {
    relay_.send({.id = std::move(id),
                 .call = {.route = std::move(route),
                          .body = std::string(body.c_str(), body.size()),
                          .content_type = std::move(content_type)}});
  }
  void send_error(std::string id, std::string error) { relay_.send({.id = std::move(id), .error = std::move(error)}); }
  bool has_room() { return relay_.has_room(); }

  void end_input(bool complete) {
    complete_ = complete;
    relay_.end_input();
  }

  nb::list answers(bool wait, bool for_room) {
    if (wait) {
      const WithoutGil released;
      relay_.wait(kLongestWait, for_room);
    }
    nb::list answers;
    for (const auto& [position, body] : relay_.take_answers()) {
      answers.append(nb::make_tuple(position, body ? nb::object(to_str(*body)) : nb::none()));
    }
    return answers;
  }
  void wake() { relay_.wake(); }

  // Each is a position, an error if there is one, and the tokens of the prompt and of the completion.
  void settle(const std::vector<std::tuple<int64_t, std::optional<std::string>, int64_t, int64_t>>& rows) {
    for (const auto& [position, error, prompt, completion] : rows) {
      relay_.settle(position, {.error = error, .prompt_tokens = prompt, .completion_tokens = completion});
    }
  }

  [[nodiscard]] bool done() const { return done_; }

  void stop() {
    stopped_ = true;
    relay_.end_input();
  }

  // After stop() it waits while rows are being saved, but not for a bucket that is down, nor past a second Ctrl-C.
  void join() {
    try {
      wait_interruptibly([this](std::chrono::milliseconds time) {
        if (!result_.valid() || result_.wait_for(time) == std::future_status::ready) return true;
        if (stopped_ && output_->is_down()) give_up_.request_stop();
        return false;
      });
    } catch (const nb::python_error&) {
      give_up_.request_stop();
      throw;
    }
  }

  // The stats as JSON, if the run finished. Throws what stopped it.
  [[nodiscard]] std::optional<std::string> result() {
    join();
    return result_.get();
  }

 private:
  std::optional<std::string> work(bool fail_fast) {
    this_thread_stop() = give_up_.get_token();
    const auto end = [this](Output* output) {
      output->close();
      done_ = true;
      relay_.wake();
    };
    const std::unique_ptr<Output, decltype(end)> output(output_, end);
    const PumpOptions options{.rows_wanted = [this] { return client_->rows_wanted(); },
                              .fail_fast = fail_fast,
                              .fail_fast_rows = settings_.fail_fast,
                              .interrupted = [this] { return stopped_.load(); }};
    PumpResult result = pump(relay_, relay_, *output, {}, options);
    if (result.failure) std::rethrow_exception(result.failure);
    if (result.interrupted || !complete_) return std::nullopt;

    RunStats& stats = result.stats;
    stats.rows_total = met_.rows_total;
    stats.rows_done_prior = met_.rows_done_prior;
    stats.rows_errored_prior = met_.rows_errored_prior;
    stats.rows_deduped = met_.rows_deduped;
    add_endpoint_stats(client_->stats(), stats);
    output->finish(stats);
    return to_json(stats);
  }

  const PumpSettings settings_;
  const std::shared_ptr<EndpointClient> client_;
  Relay relay_;
  Output* output_ = nullptr;
  nb::object output_owner_;
  RunStats met_;  // Python's thread's own, until the input is complete
  std::atomic<bool> complete_ = false;
  std::atomic<bool> stopped_ = false;
  std::atomic<bool> done_ = false;
  std::stop_source give_up_;  // on the rows that are not yet saved
  std::shared_future<std::optional<std::string>> result_;
};

}  // namespace

void bind_pump(nb::module_& module) {
  nb::class_<PumpSettings>(module, "PumpSettings")
      .def(nb::init())
      .def_rw("url", &PumpSettings::url)
      .def_rw("api_key", &PumpSettings::api_key)
      .def_rw("headers", &PumpSettings::headers)
      .def_rw("proxy", &PumpSettings::proxy)
      .def_rw("concurrency", &PumpSettings::concurrency)
      .def_rw("read_metrics", &PumpSettings::read_metrics)
      .def_rw("connect_seconds", &PumpSettings::connect_seconds)
      .def_rw("read_seconds", &PumpSettings::read_seconds)
      .def_rw("retry_seconds", &PumpSettings::retry_seconds)
      .def_rw("most_concurrency", &PumpSettings::most_concurrency)
      .def_rw("retry_errors", &PumpSettings::retry_errors)
      .def_rw("fail_fast", &PumpSettings::fail_fast);
  nb::class_<Run>(module, "Run")
      .def(nb::init<const PumpSettings&>())
      .def("get", &Run::get)
      .def("start", &Run::start)
      .def("admit", &Run::admit)
      .def("send", &Run::send)
      .def("send_error", &Run::send_error)
      .def("has_room", &Run::has_room)
      .def("end_input", &Run::end_input)
      .def("answers", &Run::answers)
      .def("wake", &Run::wake)
      .def("settle", &Run::settle)
      .def("done", &Run::done)
      .def("stop", &Run::stop)
      .def("join", &Run::join)
      .def("result", &Run::result);
}

}  // namespace headrace::python
