#include "headrace/models/reading.h"

#include <algorithm>

#include "headrace/base/error.h"

namespace headrace {

void refuse(const Config& config, std::string_view what) {
  throw UsageError("{} asks for {}, which is not implemented.", config.path().string(), what);
}

float positive(const Config& config, std::string_view key, std::optional<float> usual) {
  const float value = config.find<float>(key).value_or(usual.value_or(0));
  if (!(value > 0)) throw UsageError("{} needs \"{}\" to be above 0.", config.path().string(), key);
  return value;
}

Activation activation_named(const std::string& name, const Config& config) {
  if (name == "relu") return Activation::relu;
  if (name == "gelu") return Activation::gelu;
  if (name == "gelu_new" || name == "gelu_pytorch_tanh") return Activation::gelu_tanh;
  if (name == "swish" || name == "silu") return Activation::swish;
  throw UsageError("{} has the activation \"{}\". Only relu, gelu, gelu_new and swish are supported.",
                   config.path().string(), name);
}

void require_whole_vectors(int size, std::string_view what, const Config& config) {
  if (size > 0 && size % kWidthMultiple == 0) return;
  throw UsageError("{} gives {} as {}. Only multiples of {} are supported.", config.path().string(), what, size,
                   kWidthMultiple);
}

std::string first_stored(const Weights& weights, const std::vector<std::string>& modules) {
  const auto found = std::ranges::find_if(modules, [&](const auto& name) { return weights.has(name + ".weight"); });
  return found == modules.end() ? modules.front() : *found;
}

}  // namespace headrace
