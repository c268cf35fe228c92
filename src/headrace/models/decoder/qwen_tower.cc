#include "headrace/models/decoder/qwen_tower.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace headrace::decoder {
namespace {

constexpr int kChannels = 3;

// The two of the table's `side` places between which one of `count` lies. The first and last of both coincide.
std::array<WeightedRow, 2> neighbours(int index, int count, int side) {
  const float place = static_cast<float>(index * (side - 1)) / static_cast<float>(std::max(count - 1, 1));
  const int before = static_cast<int>(place);
  const float past = place - static_cast<float>(before);
  return {{{before, 1 - past}, {std::min(before + 1, side - 1), past}}};
}

}  // namespace

QwenTower::QwenTower(const QwenSettings& settings, Precision precision, Weights& weights)
    : settings_(settings), precision_(precision), heads_{settings.heads, settings.width / settings.heads} {
  const std::string tower = "model.visual.";
  const int width = settings.width;
  const int patch = settings.patch;
  const int joined = width * settings.merge * settings.merge;
  const auto norm = [&](const std::string& name, int size) {
    Norm found = weights.norm(name, size);
    found.epsilon = 1e-6F;
    return found;
  };
  const auto merger = [&](const std::string& name, int norm_size) {
    return Merger{norm(name + "norm", norm_size), weights.linear({{name + "linear_fc1"}}, {joined, joined, precision}),
                  weights.linear({{name + "linear_fc2"}}, {joined, settings.out_width, precision})};
  };

  // Patches do not overlap, so the convolution is a linear layer. It is a small part of the work, and stays exact.
  const std::string convolution = tower + "patch_embed.proj";
  embedding_ = weights.derived_linear(
      "flattened", {kChannels * settings.depth * patch * patch, width, Precision::fp32},
      [](std::span<const float> stored) { return std::vector(stored.begin(), stored.end()); },
      {{convolution + ".weight", {width, kChannels, settings.depth, patch, patch}}, {convolution + ".bias", {width}}});
  positions_ = weights.table(tower + "pos_embed", settings.table_side * settings.table_side, width);

  for (int i = 0; i < settings.layers; ++i) {
    const std::string name = fmt::format("{}blocks.{}.", tower, i);
    const int64_t all = int64_t{3} * width;
    const std::vector<TensorName> qkv = {{name + "attn.qkv.weight", {all, width}}, {name + "attn.qkv.bias", {all}}};
    layers_.push_back({.attention_norm = norm(name + "norm1", width),
                       .mlp_norm = norm(name + "norm2", width),
                       .qkv = heads_.read_qkv(weights, qkv, precision),
                       .attention_out = heads_.read_out(weights, name + "attn.proj", precision),
                       .up = weights.linear({{name + "mlp.linear_fc1"}}, {width, settings.hidden, precision}),
                       .down = weights.linear({{name + "mlp.linear_fc2"}}, {settings.hidden, width, precision})});
  }
  merger_ = merger(tower + "merger.", width);
  for (size_t i = 0; i < settings.deep_layers.size(); ++i) {
    deep_mergers_.push_back(merger(fmt::format("{}deepstack_merger_list.{}.", tower, i), joined));
  }
}

// A row for each patch, laid out as a filter is: [channel][frame][y][x].
std::vector<float> QwenTower::patches_of(std::span<const Picture> pictures, std::span<const int> patches) const {
  const ptrdiff_t patch = settings_.patch;
  const ptrdiff_t width = pictures[0].width;
  const ptrdiff_t across = width / patch;
  std::vector<float> values(patches.size() * embedding_.inputs);
  float* out = values.data();
  for (const int at : patches) {
    const ptrdiff_t corner = (at / across * width + at % across) * patch * kChannels;
    for (int plane = 0; plane < kChannels * settings_.depth; ++plane) {
      const int c = plane / settings_.depth;
      const Picture& picture = pictures[std::min<size_t>(plane % settings_.depth, pictures.size() - 1)];
      const float mean = settings_.mean[c];
      const float deviation = settings_.deviation[c];
      for (ptrdiff_t y = 0; y < patch; ++y) {
        const uint8_t* row = &picture.rgb[corner + y * width * kChannels + c];
        for (ptrdiff_t x = 0; x < patch; ++x) *out++ = (row[x * kChannels] - mean) / deviation;
      }
    }
  }
  return values;
}

std::vector<WeightedRow> QwenTower::places_in_table(const Grid& grid) const {
  const int side = settings_.table_side;
  std::vector<WeightedRow> rows;
  for (const int at : grid.order) {
    for (const WeightedRow& line : neighbours(at / grid.across, grid.down, side)) {
      for (const WeightedRow& column : neighbours(at % grid.across, grid.across, side)) {
        rows.push_back({line.row * side + column.row, line.weight * column.weight});
      }
    }
  }
  return rows;
}

// The first half of a head's angles follows the patch's line, and the second its column.
std::vector<float> QwenTower::turns_of(const Grid& grid) const {
  const int count = heads_.size / 4;
  std::array<std::vector<float>, 2> waves;  // cosines and sines, by position
  for (int position = 0; position < std::max(grid.across, grid.down); ++position) {
    for (int i = 0; i < count; ++i) {
      const float frequency = 1 / std::pow(settings_.theta, static_cast<float>(i) / static_cast<float>(count));
      waves[0].push_back(std::cos(static_cast<float>(position) * frequency));
      waves[1].push_back(std::sin(static_cast<float>(position) * frequency));
    }
  }
  std::vector<float> turns;
  for (const int at : grid.order) {
    for (const std::vector<float>& wave : waves) {
      for (const ptrdiff_t position : {at / grid.across, at % grid.across}) {
        turns.insert(turns.end(), wave.begin() + position * count, wave.begin() + (position + 1) * count);
      }
    }
  }
  return turns;
}

void QwenTower::merge(Step& step, const Merger& merger, const Norm* joined_norm, const Tensor& x,
                      const Tensor& out) const {
  const auto scope = step.scope();
  const Tensor joined = step.join_rows(x, settings_.merge * settings_.merge);
  const Tensor hidden = step.linear(merger.up, joined, {.norm = joined_norm, .activation = Activation::gelu});
  step.copy_rows(step.linear(merger.down, hidden, {}), out);
}

Tensor QwenTower::encode(Step& step, std::span<const Picture> pictures) const {
  Grid grid = {.across = pictures[0].width / settings_.patch, .down = pictures[0].height / settings_.patch};
  grid.order = in_squares(grid.across, grid.down, settings_.merge);
  const int patches = grid.across * grid.down;
  const int parts = 1 + static_cast<int>(deep_mergers_.size());
  const Tensor out = step.zeros(patches / (settings_.merge * settings_.merge), parts * settings_.out_width);

  const auto scope = step.scope();
  const Tensor x = step.zeros(patches, settings_.width);
  step.add_rows(positions_, places_in_table(grid), x);
  constexpr int kPatchesAtOnce = 960;  // as floats, the pixels of a whole photo would take hundreds of megabytes
  for (int first = 0; first < patches; first += kPatchesAtOnce) {
    const auto stem_scope = step.scope();
    const int count = std::min(kPatchesAtOnce, patches - first);
    const Tensor pixels =
        step.upload(patches_of(pictures, std::span(grid.order).subspan(first, count)), embedding_.inputs);
    step.linear_add(embedding_, pixels, x.slice(first, count), {});
  }

  const Tensor turns = step.upload(turns_of(grid), heads_.size);
  int merged = 0;
  for (int i = 0; i < settings_.layers; ++i) {
    const Layer& layer = layers_[i];
    const auto layer_scope = step.scope();
    const Tensor qkv = step.linear(layer.qkv, x, {.norm = &layer.attention_norm});
    step.turn_heads(qkv.columns(0, qkv.cols / 3 * 2), heads_.padded(), std::nullopt, turns);
    step.linear_add(layer.attention_out, step.attention(qkv, heads_.count, precision_), x, {});
    step.feed_forward(layer.up, layer.down, x, {.norm = &layer.mlp_norm, .activation = settings_.activation});
    if (std::ranges::binary_search(settings_.deep_layers, i)) {
      const Merger& merger = deep_mergers_[merged++];
      merge(step, merger, &merger.norm, x, out.part(merged, parts));
    }
  }
  step.normalise(merger_.norm, x);
  merge(step, merger_, nullptr, x, out.part(0, parts));
  return out;
}

}  // namespace headrace::decoder
