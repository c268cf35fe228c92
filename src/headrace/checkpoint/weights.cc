#include "headrace/checkpoint/weights.h"

#include <fmt/ranges.h>

#include "headrace/base/error.h"
#include "headrace/base/hash.h"
#include "headrace/checkpoint/packed_cache.h"

namespace headrace {
namespace {

// A vocabulary's table stays int8 at int4: no later layer averages out the error of an embedding or of a logit.
Precision precision_for(std::string_view module, Precision asked) {
  const std::string_view name = module.substr(module.rfind('.') + 1);
  const bool vocabulary = name == "embed_tokens" || name == "shared" || name == "lm_head" || name == "proj_out";
  return asked == Precision::int4 && vocabulary ? Precision::int8 : asked;
}

}  // namespace

const StoredTensor* Weights::find(const std::string& name, const std::vector<int64_t>& shape) {
  const std::string folder = checkpoint_.folder.string();
  const auto found = checkpoint_.tensors.find(name);
  if (found == checkpoint_.tensors.end()) throw UsageError("the checkpoint in {} lacks the tensor {}.", folder, name);
  const StoredTensor& tensor = found->second;
  if (!tensor.is_float()) {
    throw UsageError("{} in {} is of type {}. Use a checkpoint in fp32, fp16 or bf16: it is quantised when loaded.",
                     name, folder, tensor.type);
  }
  if (tensor.shape != shape) {
    throw UsageError("{} in {} has the shape {}, but config.json implies {}.", name, folder, tensor.shape, shape);
  }
  hash_ = mix(hash_, name);
  return &tensor;
}

const std::byte* Weights::add(PackedEntry entry) {
  constexpr size_t kLine = 64;
  entry.offset = bytes_;
  entry.bytes = (entry.bytes + kLine - 1) / kLine * kLine;
  bytes_ += entry.bytes;
  hash_ = mix(hash_, entry.bytes);
  entries_.push_back(std::move(entry));
  return packed_ == nullptr ? nullptr : packed_ + entries_.back().offset;
}

const float* Weights::floats(const std::string& name, const std::vector<int64_t>& shape) {
  size_t bytes = sizeof(float);
  const StoredTensor* tensor = find(name, shape);
  for (const int64_t extent : shape) bytes *= extent;
  return reinterpret_cast<const float*>(add({.tensors = {tensor}, .bytes = bytes}));
}

Linear Weights::linear(const std::vector<Module>& modules, const LinearShape& asked) {
  LinearShape shape = asked;
  shape.precision = precision_for(modules.front().name, shape.precision);
  Linear layer = {.inputs = shape.inputs * shape.taps, .precision = shape.precision};
  PackedEntry entry = {.linear = shape};
  std::vector<int64_t> stored = {shape.outputs, shape.inputs};
  if (shape.taps > 1) stored.push_back(shape.taps);
  for (const Module& module : modules) {
    stored[0] = module.outputs > 0 ? module.outputs : shape.outputs;
    layer.outputs += static_cast<int>(stored[0]);
    entry.tensors.push_back(find(module.name + ".weight", stored));
    if (module.bias_row == nullptr) {
      entry.biases.push_back(module.has_bias ? find(module.name + ".bias", {stored[0]}) : nullptr);
    } else {
      entry.biases.push_back(find(module.bias_row, {1, stored[0]}));
    }
  }
  entry.bytes = device_.packed_bytes(layer.inputs, layer.outputs, layer.precision);
  hash_ = mix(hash_, name_of(shape.precision));
  layer.data = add(std::move(entry));
  return layer;
}

Linear Weights::derived_linear(const std::string& recipe, const LinearShape& shape, TableMaker make,
                               const std::vector<TensorName>& tensors) {
  PackedEntry entry = {.linear = shape,
                       .make = std::move(make),
                       .bytes = device_.packed_bytes(shape.inputs, shape.outputs, shape.precision)};
  for (const TensorName& tensor : tensors) entry.tensors.push_back(find(tensor.name, tensor.shape));
  hash_ = mix(mix(hash_, recipe), name_of(shape.precision));
  return {add(std::move(entry)), shape.inputs, shape.outputs, shape.precision};
}

Norm Weights::norm(const std::string& module, int width) {
  return {.scale = floats(module + ".weight", {width}), .bias = floats(module + ".bias", {width})};
}

Norm Weights::rms_norm(const std::string& module, int width, float epsilon) {
  return {.scale = floats(module + ".weight", {width}), .epsilon = epsilon};
}

Table Weights::computed_table(const std::string& recipe, int rows, int cols, TableMaker make) {
  hash_ = mix(hash_, recipe);
  const std::byte* data = add({.make = std::move(make), .bytes = sizeof(float) * rows * cols});
  return {reinterpret_cast<const float*>(data), rows, cols};
}

Table Weights::derived_table(const std::string& recipe, int rows, int cols, TableMaker make, const std::string& module,
                             const std::vector<int64_t>& shape) {
  return derived_table(recipe, rows, cols, std::move(make), {{module + ".weight", shape}});
}

Table Weights::derived_table(const std::string& recipe, int rows, int cols, TableMaker make,
                             const std::vector<TensorName>& tensors) {
  const Table made = computed_table(recipe, rows, cols, std::move(make));
  for (const TensorName& tensor : tensors) entries_.back().tensors.push_back(find(tensor.name, tensor.shape));
  return made;
}

Table Weights::table(const std::string& module, int rows, int cols) {
  return {floats(module + ".weight", {rows, cols}), rows, cols};
}

LoadedWeights load_weights(const Checkpoint& checkpoint, const Device& device, FunctionRef<void(Weights&)> build) {
  Weights plan(checkpoint, device, nullptr);
  build(plan);
  LoadedWeights loaded = {device.place(map_packed(checkpoint, plan, device)), plan.bytes()};
  Weights weights(checkpoint, device, loaded.memory.get());
  build(weights);
  return loaded;
}

}  // namespace headrace
