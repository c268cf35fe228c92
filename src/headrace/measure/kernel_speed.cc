#include "headrace/measure/kernel_speed.h"

#include <algorithm>
#include <future>
#include <latch>

#include "headrace/base/system.h"
#include "headrace/kernels/cpu/cpu_device.h"
#include "headrace/kernels/cpu/peak.h"
#include "headrace/measure/statistics.h"

namespace headrace {
namespace {

constexpr double kTurnSeconds = 0.04;

using Work = std::function<double()>;

Work limit_of(KernelLimit limit, const Device& device, const KernelTiming& timing) {
  const Isa isa = timing.isa;
  if (limit != KernelLimit::memory) {
    return [=] { return run_peak_arithmetic(isa, limit == KernelLimit::int8 ? Precision::int8 : Precision::fp32); };
  }
  const size_t bytes = kernel_stream_bytes(timing.threads);
  const Buffer memory = device.allocate(bytes);
  std::fill_n(memory.get(), bytes, std::byte{1});  // pages that were never written are all one page
  return [=] {
    run_peak_reading(isa, {memory.get(), bytes});
    return static_cast<double>(bytes);
  };
}

double rate_together(const std::vector<Work>& works) {
  std::latch ready(std::ssize(works));
  std::vector<std::future<double>> rates;
  rates.reserve(works.size());
  for (const Work& work : works) {
    rates.push_back(std::async(std::launch::async, [&] {
      ready.arrive_and_wait();
      work();  // the thread's scratch memory is new
      const Stopwatch clock;
      double done = 0;
      while (clock.seconds() < kTurnSeconds) done += work();
      return done / clock.seconds();
    }));
  }
  double total = 0;
  for (std::future<double>& rate : rates) total += rate.get();
  return total;
}

}  // namespace

size_t kernel_stream_bytes(int threads) { return std::max(size_t{512} / threads, size_t{32}) << 20; }

KernelSpeed time_kernel(const KernelCase& kernel, const KernelTiming& timing) {
  const std::unique_ptr<Device> device = make_cpu_device(timing.isa);
  ThreadPool pool(timing.threads, 0);
  std::vector<Work> kernels;
  std::vector<Work> limits;
  for (int lane = 0; lane < timing.threads; ++lane) {
    kernels.emplace_back([run = kernel.prepare(*device), step = std::shared_ptr(device->make_step(pool, lane))] {
      const auto scope = step->scope();
      return run(*step);
    });
    limits.push_back(limit_of(kernel.limit, *device, timing));
  }
  std::vector<double> rates;
  std::vector<double> peaks;
  for (int turn = 0; turn < timing.repeats; ++turn) {
    peaks.push_back(rate_together(limits));
    rates.push_back(rate_together(kernels));
  }
  return {median(rates), median(peaks)};
}

}  // namespace headrace
