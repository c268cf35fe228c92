#include "headrace/models/decoder/gemma_parts.h"

#include <cmath>

#include "headrace/base/error.h"
#include "headrace/models/decoder/processor_config.h"

namespace headrace::decoder {
namespace {

int token_or(const Config& config, std::string_view key, int usual) { return size_or(config, key, usual, 1 << 20); }

Bounds read_bounds(Weights& weights, const std::string& name) {
  const Bounds bounds = {read_number(weights, name + "_min", {}), read_number(weights, name + "_max", {})};
  if (bounds.low > bounds.high) throw UsageError("the checkpoint's {0}_min is above its {0}_max.", name);
  return bounds;
}

}  // namespace

GemmaTokens::GemmaTokens(const Config& config)
    : image_start(token_or(config, "boi_token_id", 255'999)),
      image(token_or(config, "image_token_id", 258'880)),
      video(token_or(config, "video_token_id", 258'884)),
      image_end(token_or(config, "eoi_token_id", 258'882)),
      audio_start(token_or(config, "boa_token_id", 256'000)),
      audio(token_or(config, "audio_token_id", 258'881)),
      audio_end(token_or(config, "eoa_token_id", token_or(config, "eoa_token_index", 258'883))) {}

Config text_config_of(const Config& config) {
  return config.spelling("text_config") ? config.section("text_config") : config;
}

const float* constant_row(Weights& weights, int width, float value) {
  const auto make = [=](std::span<const float> /*stored*/) { return std::vector<float>(width, value); };
  return weights.computed_table(fmt::format("all {}", value), 1, width, make).data;
}

Norm unscaled_norm(Weights& weights, int width, float epsilon) {
  return {.scale = constant_row(weights, width, 1), .epsilon = epsilon};
}

Norm query_norm(Weights& weights, const std::string& module, int head_size, float epsilon) {
  Norm norm = weights.rms_norm(module, head_size, epsilon);
  norm.gain = std::sqrt(static_cast<float>(head_size));
  return norm;
}

float read_number(Weights& weights, const std::string& tensor, const std::vector<int64_t>& shape) {
  float value = 0;
  weights.stored(tensor, shape).read(0, {&value, 1});
  if (std::isnan(value)) throw UsageError("the checkpoint's {} is not a number.", tensor);
  return value;
}

Linear TowerLayers::read(const std::vector<std::string>& modules, int inputs, int outputs) const {
  std::vector<Module> stored;
  stored.reserve(modules.size());
  for (const std::string& module : modules) stored.push_back({module + ".linear", false});
  Linear layer = weights.linear(stored, {inputs, outputs, precision});
  if (!clipped) return layer;
  layer.input_bounds = read_bounds(weights, modules[0] + ".input");
  layer.output_bounds = read_bounds(weights, modules[0] + ".output");
  for (const std::string& module : std::span(modules).subspan(1)) {
    if (read_bounds(weights, module + ".input") != layer.input_bounds ||
        read_bounds(weights, module + ".output") != layer.output_bounds) {
      throw UsageError("the checkpoint's {} clamps to other bounds than its {}, which is not supported.", module,
                       modules[0]);
    }
  }
  return layer;
}

}  // namespace headrace::decoder
