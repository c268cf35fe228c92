#include "headrace/models/decoder/qwen_audio_tower.h"

#include <algorithm>
#include <cmath>

#include "headrace/models/decoder/processor_config.h"
#include "headrace/models/reading.h"
#include "headrace/models/request.h"

namespace headrace::decoder {
namespace {

constexpr int kChunkFrames = QwenAudioStem::kChunkFrames;
constexpr int kChunkRows = QwenAudioStem::kChunkRows;
constexpr int kWindowSamples = 400;

QwenAudioStem::Shape shape_of(const Config& config) {
  const QwenAudioStem::Shape shape = {.bins = config.size("num_mel_bins", 512),
                                      .channels = config.size("downsample_hidden_size", 4096),
                                      .width = config.size("d_model", 8192)};
  require_whole_vectors(shape.bins, "num_mel_bins", config);
  require_whole_vectors(shape.width, "d_model", config);
  require_value(config, "n_window", kChunkFrames / 2.0);
  return shape;
}

// Every setting has a default, so there need be no file.
Config extractor_of(const Checkpoint& checkpoint) {
  for (const char* key : {"feature_extractor", "feature_extractor_config"}) {
    if (const std::optional<Config> nested = nested_processor(checkpoint.folder, key)) return *nested;
  }
  return Config::if_present(checkpoint.folder / "preprocessor_config.json");
}

// All the sines, and then all the cosines.
std::vector<float> sinusoids(int width) {
  const int half = width / 2;
  std::vector<float> table;
  for (int row = 0; row < kChunkRows; ++row) {
    for (int column = 0; column < width; ++column) {
      const double angle = row * std::pow(10'000.0, -static_cast<double>(column % half) / (half - 1));
      table.push_back(static_cast<float>(column < half ? std::sin(angle) : std::cos(angle)));
    }
  }
  return table;
}

}  // namespace

QwenAudioTower::QwenAudioTower(const Checkpoint& checkpoint, const Config& config, const Place& place,
                               Precision precision, Weights& weights)
    : shape_(shape_of(config)),
      stem_(shape_, place.prefix, precision, weights),
      log_mel_(shape_.bins),
      whole_chunk_(place.whole_chunk),
      block_chunks_(config.size("n_window_infer", 1 << 20) / kChunkFrames),
      heads_(config.size("encoder_attention_heads", 256)),
      activation_(activation_named(config.find<std::string>("activation_function").value_or("gelu"), config)),
      precision_(precision) {
  const Config extractor = extractor_of(checkpoint);
  require_value(extractor, "feature_size", shape_.bins);
  require_value(extractor, "sampling_rate", kSampleRate);
  require_value(extractor, "hop_length", LogMel::kHop);
  require_value(extractor, "n_fft", kWindowSamples);
  require_value(extractor, "dither", 0);
  least_samples_ =
      std::clamp(extractor.find<int>("min_length").value_or(place.least_samples), kWindowSamples, kSampleRate * 30);

  const int width = shape_.width;
  const int hidden = config.size("encoder_ffn_dim", 65536);
  if (block_chunks_ == 0) refuse(config, "an n_window_infer of less than one chunk");
  if (width % heads_ != 0) refuse(config, "a d_model that encoder_attention_heads does not divide");
  require_whole_vectors(width / heads_, "the size of the audio tower's heads", config);
  require_value(config, "num_key_value_heads", heads_);

  positions_ = weights.computed_table("sinusoids", kChunkRows, width,
                                      [width](std::span<const float> /*stored*/) { return sinusoids(width); });
  for (int i = 0, count = config.size("encoder_layers", 256); i < count; ++i) {
    const auto name = [&](std::string_view module) { return fmt::format("{}layers.{}.{}", place.prefix, i, module); };
    layers_.push_back(
        {.attention_norm = weights.norm(name("self_attn_layer_norm"), width),
         .mlp_norm = weights.norm(name("final_layer_norm"), width),
         .qkv = weights.linear({{name("self_attn.q_proj")}, {name("self_attn.k_proj")}, {name("self_attn.v_proj")}},
                               {width, width, precision}),
         .attention_out = weights.linear({{name("self_attn.out_proj")}}, {width, width, precision}),
         .up = weights.linear({{name("fc1")}}, {width, hidden, precision}),
         .down = weights.linear({{name("fc2")}}, {hidden, width, precision})});
  }
  norm_ = weights.norm(place.prefix + "ln_post", width);
  first_projection_ = weights.linear({{place.first_projection}}, {width, width, precision});
  second_projection_ =
      weights.linear({{place.second_projection}}, {width, config.size("output_dim", 16384), precision});
}

Features QwenAudioTower::features_of(std::span<const float> samples) const {
  std::vector<float> filled;
  if (std::ssize(samples) < least_samples_) {
    filled.assign(samples.begin(), samples.end());
    filled.resize(least_samples_);
    samples = filled;
  }
  return log_mel_.compute(samples, static_cast<int>(samples.size() / LogMel::kHop));
}

Tensor QwenAudioTower::encode(Step& step, const Features& sound) const {
  const int frames = static_cast<int>(sound.rows());
  const Tensor x = step.zeros(QwenAudioStem::rows_for(frames), shape_.width);
  std::vector<Run> chunks;
  for (int row = 0; row < x.rows; row += kChunkRows) chunks.push_back({.rows = std::min(kChunkRows, x.rows - row)});
  step.add_positions(positions_, chunks, x);

  // Enough for whole blocks of rows in the stem's products, and few enough for their inputs to stay in the cache.
  constexpr int kChunksTogether = 7;
  for (int chunk = 0; chunk < std::ssize(chunks); chunk += kChunksTogether) {
    const int first = chunk * kChunkFrames;
    const int count = std::min(kChunksTogether * kChunkFrames, frames - first);
    stem_.add(step, std::span(sound.values).subspan(size_t(first) * sound.cols, size_t(count) * sound.cols),
              whole_chunk_ ? kChunkFrames : std::min(kChunkFrames, frames),
              x.slice(chunk * kChunkRows, QwenAudioStem::rows_for(count)));
  }

  const Tensor attended = step.zeros(x.rows, x.cols);
  const int block = block_chunks_ * kChunkRows;
  for (const Layer& layer : layers_) {
    const auto scope = step.scope();
    const Tensor qkv = step.linear(layer.qkv, x, {.norm = &layer.attention_norm});
    for (int first = 0; first < x.rows; first += block) {
      const auto block_scope = step.scope();
      const int rows = std::min(block, x.rows - first);
      step.copy_rows(step.attention(qkv.slice(first, rows), heads_, precision_), attended.slice(first, rows));
    }
    step.linear_add(layer.attention_out, attended, x, {});
    step.feed_forward(layer.up, layer.down, x, {.norm = &layer.mlp_norm, .activation = activation_});
  }
  const Tensor projected = step.linear(first_projection_, x, {.norm = &norm_, .activation = activation_});
  return step.linear(second_projection_, projected, {});
}

}  // namespace headrace::decoder
