// bench/serial.py preloads this into headrace. It writes these lines, with times in nanoseconds, to the descriptor that
// SERIAL_PROBE_FD names:
//
//   thread NAME CPU MAIN_AT_START MAIN_AT_END   for each thread that named itself, with the main thread's CPU time then
//   lock SITE MUTEX CPU                         the time for which the program's code at that offset held that mutex
//   end MAIN SYNCING                            the main thread's CPU time, and how long it slept in fsync

#include <dlfcn.h>
#include <pthread.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <string>

namespace {

// Each row has mutexes of its own, so at one site those whose addresses are equal modulo this count as one.
constexpr uint64_t kGroups = 251;

int64_t nanoseconds(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

int64_t reading_cost = 0;
thread_local std::atomic<int64_t> readings = 0;

// Unlike the wall's clock, it stands still while the thread has no core. The cost of reading it is left out.
int64_t own_cpu() { return nanoseconds(CLOCK_THREAD_CPUTIME_ID) - ++readings * reading_cost; }

struct Site {
  std::atomic<uint64_t> key;  // its address times kGroups, plus the group
  std::atomic<pthread_mutex_t*> mutex;
  std::atomic<int64_t> held;
};
std::array<Site, 1 << 16> sites;

Site& site_of(uint64_t key) {
  for (uint64_t at = key * 0x9e3779b97f4a7c15 >> 48, tries = 0; tries < sites.size(); ++at, ++tries) {
    Site& site = sites[at % sites.size()];
    if (uint64_t found = site.key;
        found == key || (found == 0 && (site.key.compare_exchange_strong(found, key) || found == key)))
      return site;
  }
  std::abort();
}

struct Hold {
  pthread_mutex_t* mutex;
  Site* site;
  int64_t since;
};
thread_local std::array<Hold, 16> holds;

void begin_hold(pthread_mutex_t* mutex, Site* site) {
  auto* const hold = std::ranges::find(holds, nullptr, &Hold::mutex);
  if (site != nullptr && hold != holds.end()) *hold = {mutex, site, own_cpu()};
}

Site* end_hold(pthread_mutex_t* mutex) {
  auto* const hold = std::ranges::find(holds, mutex, &Hold::mutex);
  if (hold == holds.end()) return nullptr;
  hold->site->held += own_cpu() - hold->since;
  hold->mutex = nullptr;
  return hold->site;
}

std::atomic<bool> started = false;  // a library may start a thread before this one is set up

struct Process {
  Process() noexcept {
    constexpr int kReadings = 100;
    int64_t least = INT64_MAX;
    for (int round = 0; round < 20; ++round) {
      const int64_t start = own_cpu();
      for (int i = 1; i < kReadings; ++i) own_cpu();
      least = std::min(least, own_cpu() - start);
    }
    reading_cost = least / kReadings;
    pthread_getcpuclockid(pthread_self(), &main_clock);
    started = true;
  }

  ~Process() {
    Dl_info program{};
    dladdr(reinterpret_cast<void*>(getauxval(AT_ENTRY)), &program);
    for (const Site& site : sites) {
      if (site.key == 0) continue;
      const uint64_t offset = site.key / kGroups - reinterpret_cast<uint64_t>(program.dli_fbase);
      dprintf(output, "lock %" PRIu64 " %p %" PRId64 "\n", offset, static_cast<void*>(site.mutex.load()),
              site.held.load());
    }
    dprintf(output, "end %" PRId64 " %" PRId64 "\n", main_cpu(), syncing.load());
  }

  [[nodiscard]] int64_t main_cpu() const { return nanoseconds(main_clock) - main_readings * reading_cost; }

  int output = std::stoi(std::getenv("SERIAL_PROBE_FD") != nullptr ? std::getenv("SERIAL_PROBE_FD") : "2");
  clockid_t main_clock{};
  const std::atomic<int64_t>& main_readings = readings;
  std::atomic<int64_t> syncing = 0;
} process;

struct NamedThread {
  ~NamedThread() {
    dprintf(process.output, "thread %s %" PRId64 " %" PRId64 " %" PRId64 "\n", name.c_str(), own_cpu(), main_at_start,
            process.main_cpu());
  }

  std::string name;
  int64_t main_at_start = process.main_cpu();
};

// Some versions of dlsym give the oldest version of a function, and those of condition variables do not mix.
template <class... Arguments>
auto original(const char* name) {
  void* found = dlvsym(RTLD_NEXT, name, "GLIBC_2.3.2");
  return reinterpret_cast<int (*)(Arguments...)>(found != nullptr ? found : dlsym(RTLD_NEXT, name));
}

// Each list of arguments has one such function.
template <class... Rest>
int wait_unlocked(const char* name, pthread_cond_t* condition, pthread_mutex_t* mutex, Rest... rest) {
  static const auto wait = original<pthread_cond_t*, pthread_mutex_t*, Rest...>(name);
  Site* const site = end_hold(mutex);
  const int result = wait(condition, mutex, rest...);
  begin_hold(mutex, site);
  return result;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's are reserved
extern "C" {

int pthread_mutex_lock(pthread_mutex_t* mutex) noexcept {
  static const auto lock = original<pthread_mutex_t*>(__func__);
  const auto caller = reinterpret_cast<uint64_t>(__builtin_return_address(0));
  Site& site = site_of(caller * kGroups + reinterpret_cast<uint64_t>(mutex) % kGroups);
  site.mutex = mutex;
  const int result = lock(mutex);
  begin_hold(mutex, &site);
  return result;
}

int pthread_mutex_unlock(pthread_mutex_t* mutex) noexcept {
  static const auto unlock = original<pthread_mutex_t*>(__func__);
  end_hold(mutex);
  return unlock(mutex);
}

int pthread_cond_wait(pthread_cond_t* condition, pthread_mutex_t* mutex) {
  return wait_unlocked(__func__, condition, mutex);
}

int pthread_cond_timedwait(pthread_cond_t* condition, pthread_mutex_t* mutex, const timespec* end) {
  return wait_unlocked(__func__, condition, mutex, end);
}

int pthread_cond_clockwait(pthread_cond_t* condition, pthread_mutex_t* mutex, clockid_t clock, const timespec* end) {
  return wait_unlocked(__func__, condition, mutex, clock, end);
}

int pthread_setname_np(pthread_t thread, const char* name) noexcept {
  static const auto set_name = original<pthread_t, const char*>(__func__);
  if (started && thread == pthread_self()) {
    thread_local NamedThread self;
    self.name = name;
  }
  return set_name(thread, name);
}

int fsync(int descriptor) {
  static const auto sync = original<int>(__func__);
  const int64_t before = nanoseconds(CLOCK_MONOTONIC) - own_cpu();
  const int result = sync(descriptor);
  if (&readings == &process.main_readings) process.syncing += nanoseconds(CLOCK_MONOTONIC) - own_cpu() - before;
  return result;
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
