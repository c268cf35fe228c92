#pragma once

// A job against a made-up server, in made-up time.

#include <algorithm>
#include <cmath>
#include <deque>
#include <map>
#include <random>

#include "headrace/remote/client/window.h"

namespace headrace {

// What a server does with more requests than its capacity.
enum class Overload : uint8_t {
  queues,
  rejects,    // with 429
  slows,      // it runs them all, and at four times its capacity does half the work
  collapses,  // it runs four times its capacity, and then does a twelfth of the work
  batches,    // as a GPU: at its capacity it does half of what it could without limit, and it runs four times that
};

struct Simulation {
  int capacity = 1;
  double seconds = 1;  // for a request alone, on average
  double spread = 0;   // of the logarithm of those seconds
  Overload overload = Overload::queues;
  double failing = 0;  // the share of requests
  bool tells_slots = false;
  double rows_per_second = HUGE_VAL;  // of the input
  int rows = 2000;
  unsigned seed = 1;

  struct Result {
    double rate = 0;
    int last_limit = 0;
    int widest = 0;
  };

  [[nodiscard]] int slots() const {
    if (overload == Overload::slows) return Window::kMost;
    return overload == Overload::collapses || overload == Overload::batches ? 4 * capacity : capacity;
  }

  // Of each request, when that many are running.
  [[nodiscard]] double speed(size_t running) const {
    const double load = static_cast<double>(running) / capacity;
    if (overload == Overload::batches) return 1 / (1 + load);
    return std::pow(std::max(load, 1.0), overload == Overload::collapses ? -2.8 : -1.5);
  }

  // With the window under test, if `fixed` is 0.
  [[nodiscard]] Result run(int fixed = 0) const {
    constexpr double kTurnedAwaySeconds = 0.001;
    std::mt19937 random(seed);
    const auto uniform = [&] { return (random() + 0.5) / 4294967296.0; };
    const auto work = [&] {
      const double radius = std::sqrt(-2 * std::log(uniform()));
      return seconds * std::exp(spread * radius * std::cos(2 * M_PI * uniform()) - spread * spread / 2);
    };
    Window window;
    window.set_slots(tells_slots ? std::optional(slots()) : std::nullopt);
    std::multimap<double, Window::Ticket> running;  // by the progress at which each ends
    std::deque<Window::Ticket> waiting;
    std::deque<Window::Ticket> turned_away;
    Result result;
    double now = 0, progress = 0;
    for (int done = 0, flying = 0; done < rows;) {
      window.advance(now);
      const int limit = fixed > 0 ? fixed : window.limit();
      const auto wanted = [&] { return flying < limit && done + flying < rows; };
      while (wanted() && (done + flying) / rows_per_second <= now) waiting.push_back(window.sent(now, ++flying));
      for (; !waiting.empty() && std::ssize(running) < slots(); waiting.pop_front()) {
        running.emplace(progress + work(), waiting.front());
      }
      for (; !waiting.empty() && overload == Overload::rejects; waiting.pop_front())
        turned_away.push_back(waiting.front());
      result = {.last_limit = limit, .widest = std::max(result.widest, limit)};

      const double pace = speed(running.size());
      const double answer = running.empty() ? HUGE_VAL : now + (running.begin()->first - progress) / pace;
      const double refusal = turned_away.empty() ? HUGE_VAL : turned_away.front().sent + kTurnedAwaySeconds;
      const double next = std::min({answer, refusal, window.blind() ? now + 0.005 : HUGE_VAL,
                                    wanted() ? (done + flying) / rows_per_second : HUGE_VAL});
      progress += (next - now) * pace;
      now = next;
      if (now == refusal) {
        window.ended(turned_away.front(), now, Ending::failed);
        turned_away.pop_front();
        --flying;
      } else if (now == answer) {
        const bool failed = failing > 0 && uniform() < failing;
        window.ended(running.extract(running.begin()).mapped(), now, failed ? Ending::failed : Ending::answered);
        done += failed ? 0 : 1;
        --flying;
      }
    }
    result.rate = rows / now;
    return result;
  }

  // The throughput, as a share of the best fixed window's.
  [[nodiscard]] double efficiency() const {
    double best = run(capacity).rate;
    for (const int times : {2, 4}) {
      // Where the rest are turned away, more cannot be better.
      if (overload != Overload::rejects) best = std::max(best, run(std::min(times * capacity, Window::kMost)).rate);
    }
    return run().rate / best;
  }
};

}  // namespace headrace
