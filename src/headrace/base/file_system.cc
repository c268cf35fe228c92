#include "headrace/base/file_system.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <deque>
#include <map>
#include <mutex>
#include <random>
#include <thread>

#include "headrace/base/background.h"
#include "headrace/base/bucket_health.h"
#include "headrace/base/log.h"
#include "headrace/base/signals.h"
#include "headrace/base/system.h"
#include "headrace/base/url.h"

namespace headrace {
namespace {

constexpr int kLeastTries = 3;

// What all the calls to one bucket know of it. They share one outage, so that calls that queue do not each wait it out.
struct Health {
  bool has_answered = false;
  std::optional<Stopwatch> outage;
  bool reported = false;
};

struct Registry {
  std::mutex mutex;
  std::deque<std::shared_ptr<const FileSystemOpener>> openers;
  std::map<std::string, Health> buckets;
};

// Never destroyed: an opener may belong to an interpreter that has ended by then.
Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

double patience_seconds() {
  const std::string text = environment("HEADRACE_BUCKET_PATIENCE").value_or("600");
  double seconds = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), seconds);
  if (error != std::errc() || end != text.data() + text.size() || std::isnan(seconds) || seconds < 0) {
    throw UsageError("HEADRACE_BUCKET_PATIENCE must be a number of seconds, such as 600, not \"{}\".", text);
  }
  return seconds;
}

// From 0.1 s up to 10 s, with jitter.
void pause_after(int tries) {
  const double longest = std::min(0.1 * std::exp2(tries - 1), 10.0);
  std::random_device random;
  const double seconds = std::uniform_real_distribution(longest / 2, longest)(random);
  for (const Stopwatch clock; clock.seconds() < seconds;) {
    // The first tries are left to the rows that an interrupted run is saving.
    if (this_thread_stop().stop_requested() || (tries >= kLeastTries && DeferredInterrupt::requested())) {
      throw Cancelled();
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(25));
  }
}

class Patient final : public FileSystem {
 public:
  explicit Patient(std::shared_ptr<FileSystem> inner) : inner_(std::move(inner)) {}

  [[nodiscard]] std::optional<FileEntry> find(const std::string& url) const override {
    std::optional<FileEntry> found;
    retry(url, [&] { found = inner_->find(url); });
    return found;
  }

  [[nodiscard]] std::vector<FileEntry> list(const std::string& folder, bool recursive) const override {
    std::vector<FileEntry> entries;
    retry(folder, [&] { entries = inner_->list(folder, recursive); });
    return entries;
  }

  [[nodiscard]] std::optional<std::string> read(const std::string& url, uint64_t offset,
                                                std::optional<uint64_t> size) const override {
    std::optional<std::string> bytes;
    retry(url, [&] { bytes = inner_->read(url, offset, size); });
    return bytes;
  }

  void write(const std::string& url, std::string_view bytes) override {
    retry(url, [&] { inner_->write(url, bytes); });
  }

  void remove(const std::string& url) override {
    retry(url, [&] { inner_->remove(url); });
  }

 private:
  void retry(const std::string& url, const std::function<void()>& attempt) const {
    const std::string bucket(bucket_of(url));
    const Stopwatch clock;
    for (int tries = 1;; ++tries) {
      if (this_thread_stop().stop_requested()) throw Cancelled();
      try {
        attempt();
        const std::scoped_lock lock(registry().mutex);
        Health& health = registry().buckets[bucket];
        if (std::exchange(health, {.has_answered = true}).reported) log::info("{} answers again.", bucket);
        return;
      } catch (const Unreachable& error) {
        const std::scoped_lock lock(registry().mutex);
        Health& health = registry().buckets[bucket];
        if (!health.outage) health.outage.emplace();
        if (tries >= kLeastTries) {
          if (!health.has_answered) throw;
          const double waited = std::max(clock.seconds(), health.outage->seconds());
          if (waited >= patience_) throw Unreachable("{} (tried for {:.0f} s)", error.what(), waited);
          if (!std::exchange(health.reported, true)) {
            log::warn("{}. Trying again for up to {} s.", error.what(), patience_);
          }
        }
      }
      pause_after(tries);
    }
  }

  std::shared_ptr<FileSystem> inner_;
  double patience_ = patience_seconds();
};

}  // namespace

bool bucket_is_down(std::string_view url) {
  const std::scoped_lock lock(registry().mutex);
  const auto health = registry().buckets.find(std::string(bucket_of(url)));
  return health != registry().buckets.end() && health->second.reported;
}

void add_file_systems(FileSystemOpener opener) {
  const std::scoped_lock lock(registry().mutex);
  registry().openers.push_front(std::make_shared<const FileSystemOpener>(std::move(opener)));
}

void add_default_file_systems(FileSystemOpener opener) {
  const std::scoped_lock lock(registry().mutex);
  registry().openers.push_back(std::make_shared<const FileSystemOpener>(std::move(opener)));
}

std::shared_ptr<FileSystem> open_file_system(const std::string& url) {
  std::unique_lock lock(registry().mutex);
  const auto openers = registry().openers;
  lock.unlock();
  for (const auto& opener : openers) {
    if (std::shared_ptr<FileSystem> found = (*opener)(url)) return std::make_shared<Patient>(std::move(found));
  }
  throw UsageError(
      "{} is neither a local file nor in s3:// or hf://buckets/. Download it first, or use the headrace command of the "
      "Python package, which takes any URL that fsspec does.",
      url);
}

}  // namespace headrace
