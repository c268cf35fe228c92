#include "headrace/models/decoder/rope.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "headrace/models/reading.h"

namespace headrace::decoder {
namespace {

using Position = std::array<int, 3>;

// Llama 3.1 slows the long waves by the factor, keeps the short ones, and blends those between.
float llama3_frequency(float frequency, const Config& rope) {
  const float factor = positive(rope, "factor");
  const float low = positive(rope, "low_freq_factor");
  const float high = positive(rope, "high_freq_factor");
  const float turns = positive(rope, "original_max_position_embeddings") / (2 * std::numbers::pi_v<float> / frequency);
  if (turns <= low) return frequency / factor;
  if (turns >= high) return frequency;
  const float kept = (turns - low) / (high - low);
  return (1 - kept) * frequency / factor + kept * frequency;
}

// Appends the positions of a run's tokens. After a grid they go on from its longer side, not from its count of tokens.
void add_positions(const Run& run, std::span<const PlacedMedia> media, std::vector<Position>& positions) {
  int saved = 0;
  for (int at = run.first_position; at < run.first_position + run.rows; ++at) {
    for (; !media.empty() && media[0].first_position + media[0].rows <= at; media = media.subspan(1)) {
      const int width = media[0].grid_width;
      if (width > 0) saved += media[0].rows - std::max(width, media[0].rows / width);
    }
    if (media.empty() || at < media[0].first_position || media[0].grid_width == 0) {
      positions.push_back({at - saved, at - saved, at - saved});
    } else {
      const int start = media[0].first_position - saved;
      const auto [line, column] = std::div(at - media[0].first_position, media[0].grid_width);
      positions.push_back({start, start + line, start + column});
    }
  }
}

}  // namespace

Rope::Rope(const Config& rope, int width, float usual_theta) : axes_(width / 2) {
  const std::string type =
      rope.find<std::string>("rope_type").value_or(rope.find<std::string>("type").value_or("default"));
  if (type != "default" && type != "linear" && type != "llama3" && type != "proportional") {
    refuse(rope, fmt::format("RoPE of type {}", type));
  }
  const float theta = positive(rope, "rope_theta", usual_theta);
  for (int i = 0; i < width; i += 2) {
    float frequency = 1 / std::pow(theta, static_cast<float>(i) / static_cast<float>(width));
    if (type == "linear") frequency /= positive(rope, "factor");
    if (type == "llama3") frequency = llama3_frequency(frequency, rope);
    if (type == "proportional") {  // only the fastest of the whole width's frequencies turn
      const bool turns =
          static_cast<float>(i + 2) <= positive(rope, "partial_rotary_factor", 1) * static_cast<float>(width);
      frequency = turns ? frequency / positive(rope, "factor", 1) : 0;
    }
    frequencies_.push_back(frequency);
  }

  const auto sections = rope.find<std::vector<int>>("mrope_section");
  if (!sections) return;
  if (sections->size() != 3) refuse(rope, "an mrope_section of other than three axes");
  if (rope.find<bool>("mrope_interleaved") == false) refuse(rope, "mrope_interleaved: false");
  for (int i = 0; i < width / 2; ++i) axes_[i] = i / 3 < (*sections)[i % 3] ? i % 3 : 0;
}

Rope Rope::of(const Config& config, int head_size, bool partial) {
  const Config rope = config.section(config.spelling("rope_scaling") ? "rope_scaling" : "rope_parameters");
  const float share = positive(rope, "partial_rotary_factor", positive(config, "partial_rotary_factor", 1));
  const int width = static_cast<int>(std::min(share, 2.0F) * static_cast<float>(head_size));
  if (share != 1 && (!partial || width > head_size || width == 0 ||
                     rope.find<std::string>("rope_type") == "proportional" || width % 2 != 0)) {
    refuse(config, fmt::format("a partial_rotary_factor of {}", share));
  }
  return {rope, width, positive(config, "rope_theta", 10'000)};
}

Tensor Rope::turns(Step& step, const Batch& batch) const {
  std::vector<Position> positions;
  for (size_t at = 0; at < batch.runs.size(); ++at) {
    add_positions(batch.runs[at], batch.layouts.empty() ? std::span<const PlacedMedia>() : batch.layouts[at],
                  positions);
  }
  const size_t half = frequencies_.size();
  std::vector<float> values(positions.size() * 2 * half);
  for (size_t row = 0; row < positions.size(); ++row) {
    for (size_t i = 0; i < half; ++i) {
      const float angle = static_cast<float>(positions[row][axes_[i]]) * frequencies_[i];
      values[row * 2 * half + i] = std::cos(angle);
      values[(row * 2 + 1) * half + i] = std::sin(angle);
    }
  }
  return step.upload(values, static_cast<int>(2 * half));
}

}  // namespace headrace::decoder
