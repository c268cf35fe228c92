#include "headrace/remote/endpoint_client.h"

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "headrace/base/background.h"
#include "headrace/base/log.h"
#include "headrace/remote/client/dispatcher.h"
#include "headrace/remote/http.h"

namespace headrace {
namespace {

// Unlike a 500 or a 501, which some servers give for a route that they lack.
bool is_busy(int status) { return status == 408 || status == 429 || (status >= 502 && status <= 504); }

void pause_for(double seconds, const std::function<void()>& while_waiting) {
  for (const Stopwatch clock; clock.seconds() < seconds; while_waiting()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(25));
  }
}

// What the client's thread needs. It is apart from the client, which a row that goes on in that thread may destroy.
struct Loop {
  explicit Loop(EndpointOptions given) : options(std::move(given)) { publish(); }

  void run() {
    for (bool more = true; more;) {
      try {
        more = take_orders();
        const double seconds = dispatcher.send();
        const bool calls_came = publish();
        for (Exchange* ended : transport->wait(calls_came || !more ? 0 : seconds)) dispatcher.take(*ended);
      } catch (...) {
        publish();
        dispatcher.stop(std::current_exception());
      }
    }
  }

  // Returns false once the client is gone.
  bool take_orders() {
    std::unique_lock lock(mutex);
    PendingCalls calls;
    calls.swap(inbox);
    const bool cancel = std::exchange(cancelling, false);
    const bool close = closing;
    hungry = false;
    lock.unlock();
    if (reached) dispatcher.note_reached();
    dispatcher.add(std::move(calls));
    if (cancel) dispatcher.drop_cancelled();
    if (close) dispatcher.stop(std::make_exception_ptr(Cancelled()));
    return !close;
  }

  // Returns whether there are new calls that might be sent at once.
  bool publish() {
    rows_wanted = dispatcher.rows_wanted();
    const std::scoped_lock lock(mutex);
    stats = dispatcher.stats();
    bytes_held -= dispatcher.take_bytes_ended();
    if (has_room()) room.notify_all();
    hungry = !dispatcher.has_backlog();
    return hungry && !inbox.empty();
  }

  [[nodiscard]] bool has_room() const { return bytes_held <= options.max_bytes; }

  void raise(bool& flag) {
    const std::scoped_lock lock(mutex);
    if (!std::exchange(flag, true)) transport->wake();
  }

  const EndpointOptions options;
  const std::unique_ptr<Transport> transport = Transport::open(options);
  Dispatcher dispatcher{options, *transport};
  std::atomic<int> rows_wanted = 0;
  std::atomic<bool> reached = false;

  std::mutex mutex;  // guards the rest
  std::condition_variable_any room;
  size_t bytes_held = 0;  // by the calls that have not ended
  PendingCalls inbox;
  bool hungry = false;  // a new call has to wake the thread
  bool cancelling = false;
  bool closing = false;
  EndpointStats stats;
};

class Client : public EndpointClient {
 public:
  explicit Client(const EndpointOptions& options)
      : loop_(std::make_shared<Loop>(options)), thread_([loop = loop_] { loop->run(); }) {}

  ~Client() override {
    loop_->raise(loop_->closing);
    if (thread_.get_id() == std::this_thread::get_id()) {
      thread_.detach();
    } else {
      thread_.join();
    }
  }

  Future<EndpointAnswer> post(EndpointCall call) override {
    Loop& loop = *loop_;
    PendingCalls one(1);
    PendingCall& pending = one.front();
    pending.call = std::move(call);
    pending.url = endpoint_url(loop.options.url, pending.call.route);
    pending.body = pending.call.body;
    pending.content_type = pending.call.content_type;
    pending.seconds = loop.options.read_seconds;
    pending.on_stop.emplace(pending.call.stop, [&loop] { loop.raise(loop.cancelling); });
    Future<EndpointAnswer> answer = pending.promise.future();
    std::unique_lock lock(loop.mutex);
    loop.bytes_held += pending.call.body.size();
    loop.inbox.splice(loop.inbox.end(), one);
    const bool wake = std::exchange(loop.hungry, false);
    lock.unlock();
    if (wake) loop.transport->wake();
    return answer;
  }

  void wait_for_room(const std::stop_token& stop) override {
    std::unique_lock lock(loop_->mutex);
    if (!loop_->room.wait(lock, stop, [this] { return loop_->has_room(); })) throw Cancelled();
  }

  std::optional<std::string> get(const std::string& route, const std::function<void()>& while_waiting) override {
    constexpr int kTries = 3;
    const EndpointOptions& options = loop_->options;
    const std::unique_ptr<Transport> transport = Transport::open(options);
    const auto heed = [&] {
      if (this_thread_stop().stop_requested()) throw Cancelled();
      if (while_waiting) while_waiting();
    };
    const Stopwatch clock;
    for (int tries = 1;; ++tries) {
      Exchange::Result result = transport->perform(
          {.url = endpoint_url(options.url, route), .seconds = std::min(options.read_seconds, options.connect_seconds)},
          heed);
      const Verdict verdict = judge(result, Secrets(options));
      if (result.status != 0) loop_->reached = true;
      if (result.status == 403) throw Forbidden("{}", explain_stop(verdict, options));
      if (verdict.kind == Verdict::Kind::denied || verdict.kind == Verdict::Kind::redirected) {
        throw UsageError("{}", explain_stop(verdict, options));
      }
      if (result.status / 100 == 2) return std::move(result.body);
      const double delay = std::max(std::min(0.1 * tries, 2.0), result.retry_after.value_or(0));
      const bool passing = result.fault == Exchange::Fault::broken || result.status != 0;
      if (is_busy(result.status)) {
        const std::string state = fmt::format("{} is not ready ({}).", url_origin(options.url), verdict.message);
        if (clock.seconds() + delay > options.outage_seconds) throw Error("{} Try again once it is.", state);
        if (tries == 1) log::info("{} Waiting for it.", state);
      } else if (verdict.kind != Verdict::Kind::failed || !passing || tries >= kTries) {
        if (result.status == 0) throw UsageError("{}", explain_stop(verdict, options));
        return std::nullopt;
      }
      pause_for(std::min(delay, options.outage_seconds), heed);
    }
  }

  [[nodiscard]] int rows_wanted() const override { return loop_->rows_wanted; }

  [[nodiscard]] EndpointStats stats() const override {
    const std::scoped_lock lock(loop_->mutex);
    return loop_->stats;
  }

 private:
  std::shared_ptr<Loop> loop_;
  std::thread thread_;
};

}  // namespace

std::shared_ptr<EndpointClient> EndpointClient::open(const EndpointOptions& options) {
  return std::make_shared<Client>(options);
}

}  // namespace headrace
