#include "headrace/remote/endpoint_client.h"

#include <atomic>
#include <mutex>
#include <thread>

#include "headrace/remote/client/dispatcher.h"

namespace headrace {
namespace {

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
    hungry = !dispatcher.has_backlog();
    return hungry && !inbox.empty();
  }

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
    loop.inbox.splice(loop.inbox.end(), one);
    const bool wake = std::exchange(loop.hungry, false);
    lock.unlock();
    if (wake) loop.transport->wake();
    return answer;
  }

  std::optional<std::string> get(const std::string& route) override {
    constexpr int kTries = 3;
    const EndpointOptions& options = loop_->options;
    const std::unique_ptr<Transport> transport = Transport::open(options);
    for (int tries = 1;; ++tries) {
      Exchange::Result result =
          transport->perform({.url = endpoint_url(options.url, route),
                              .seconds = std::min(options.read_seconds, options.connect_seconds)});
      const Verdict verdict = judge(result, Secrets(options));
      if (result.status != 0) loop_->reached = true;
      if (verdict.kind == Verdict::Kind::denied || verdict.kind == Verdict::Kind::redirected) {
        throw UsageError("{}", explain_stop(verdict, options));
      }
      if (result.status / 100 == 2) return std::move(result.body);
      const bool passing = result.fault == Exchange::Fault::broken || result.status != 0;
      if (verdict.kind != Verdict::Kind::failed || !passing || tries == kTries) {
        if (result.status == 0) throw Error("{}", explain_stop(verdict, options));
        return std::nullopt;
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(100 * tries));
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
