#include "headrace/kernels/cpu/cpu_device.h"

#include <algorithm>

#include "headrace/base/error.h"
#include "headrace/base/system.h"
#include "headrace/kernels/cpu/cpu_step.h"
#include "headrace/kernels/cpu/peak.h"

namespace headrace {
namespace {

// Raise this with any change to what pack() stores, so that older caches are not read.
constexpr int kLayoutVersion = 2;

class CpuDevice final : public Device {
 public:
  explicit CpuDevice(Isa isa) : isa_(isa), routines_(cpu::routines_for(isa)) {}

  [[nodiscard]] std::string name() const override { return std::string(name_of(isa_)); }
  [[nodiscard]] std::string layout() const override {
#if defined(__x86_64__)
    return fmt::format("{}.{}", name_of(std::min(isa_, Isa::vnni)), kLayoutVersion);  // AMX reads VNNI's panels
#else
    return fmt::format("arm-{}.{}", name(), kLayoutVersion);  // each architecture has a baseline of its own
#endif
  }

  [[nodiscard]] int batch_factor(Precision precision) const override {
    return isa_ == Isa::amx && is_quantised(precision) ? 2 : 1;
  }

  [[nodiscard]] size_t packed_bytes(int inputs, int outputs, Precision precision) const override {
    return routines_.at(precision).packed_bytes(inputs, outputs);
  }
  void pack(std::span<const float> weights, std::span<const float> bias, Precision precision,
            std::byte* packed) const override {
    routines_.at(precision).pack(weights, bias, packed, cpu::scratch());
  }
  [[nodiscard]] std::shared_ptr<const std::byte> place(const Mapping& packed) const override { return packed.data; }

  [[nodiscard]] Buffer select(const Linear& layer, std::span<const int> outputs) const override {
    Buffer packed = allocate(packed_bytes(layer.inputs, static_cast<int>(outputs.size()), layer.precision));
    routines_.at(layer.precision).select(layer, outputs, packed.get());
    return packed;
  }

  [[nodiscard]] size_t memory_bytes(const MemoryShape& shape) const override {
    return routines_.at(shape.precision).kept.bytes(shape) * shape.heads;
  }
  [[nodiscard]] Buffer allocate(size_t bytes) const override { return allocate_pages(bytes); }

  [[nodiscard]] std::unique_ptr<Step> make_step(ThreadPool& pool, int lane) const override {
    return std::make_unique<cpu::CpuStep>(routines_, pool, lane);
  }

 private:
  Isa isa_;
  cpu::Routines routines_;
};

}  // namespace

std::unique_ptr<Device> make_cpu_device(Isa isa) { return std::make_unique<CpuDevice>(isa); }

double run_peak_arithmetic(Isa isa, Precision precision) { return cpu::routines_for(isa).at(precision).peak(); }

void run_peak_reading(Isa isa, std::span<const std::byte> memory) {
  cpu::routines_for(isa).read_through(
      {reinterpret_cast<const cpu::Word*>(memory.data()), memory.size() / sizeof(cpu::Word)});
}

}  // namespace headrace
