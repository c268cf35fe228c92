#include "headrace/models/decoder/tower_parts.h"

#include <fmt/format.h>

#include <cmath>

namespace headrace::decoder {
namespace {

std::string recipe(TowerHeads heads) {
  return fmt::format("{} heads of {} in {}", heads.count, heads.size, heads.padded());
}

// `values` are whole heads, in which each element is `stretch` values long.
void append_padded(TowerHeads heads, std::span<const float> values, size_t stretch, float gain,
                   std::vector<float>& out) {
  for (; !values.empty(); values = values.subspan(heads.size * stretch)) {
    for (const float value : values.first(heads.size * stretch)) out.push_back(value * gain);
    out.resize(out.size() + (heads.padded() - heads.size) * stretch);
  }
}

}  // namespace

std::vector<int> in_squares(int across, int down, int side) {
  std::vector<int> order;
  for (int top = 0; top < down; top += side) {
    for (int left = 0; left < across; left += side) {
      for (int i = 0; i < side * side; ++i) order.push_back((top + i / side) * across + left + i % side);
    }
  }
  return order;
}

Linear TowerHeads::read_qkv(Weights& weights, const std::vector<TensorName>& tensors, Precision precision) const {
  const int width = count * size;
  const auto make = [heads = *this, width](std::span<const float> stored) {
    // Scores are divided by the root of the padded size, and the queries make up for that.
    const float gain = std::sqrt(static_cast<float>(heads.padded()) / static_cast<float>(heads.size));
    std::vector<float> made;
    for (const size_t stretch : {width, 1}) {
      const size_t part = width * stretch;
      append_padded(heads, stored.first(part), stretch, gain, made);
      append_padded(heads, stored.subspan(part, 2 * part), stretch, 1, made);
      stored = stored.subspan(3 * part);
    }
    return made;
  };
  return weights.derived_linear(recipe(*this), {width, 3 * count * padded(), precision}, make, tensors);
}

Linear TowerHeads::read_out(Weights& weights, const std::string& module, Precision precision) const {
  const int width = count * size;
  const auto make = [heads = *this, width](std::span<const float> stored) {
    std::vector<float> made;
    append_padded(heads, stored.first(stored.size() - width), 1, 1, made);
    made.insert(made.end(), stored.end() - width, stored.end());
    return made;
  };
  return weights.derived_linear(recipe(*this), {count * padded(), width, precision}, make,
                                {{module + ".weight", {width, width}}, {module + ".bias", {width}}});
}

}  // namespace headrace::decoder
