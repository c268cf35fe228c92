#pragma once

// A network takes its layers from a checkpoint by name:
//
//   up_ = weights.linear({prefix + "fc1"}, {.inputs = width, .outputs = hidden, .precision = precision});

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "headrace/base/function_ref.h"
#include "headrace/checkpoint/checkpoint.h"
#include "headrace/kernels/device.h"

namespace headrace {

struct LinearShape {
  int inputs = 0;
  int outputs = 0;  // of each module
  Precision precision = Precision::fp32;
  int taps = 1;  // above 1, the module is a Conv1d
};

struct Module {
  std::string name;
  bool has_bias = true;
  const char* bias_row = nullptr;  // if not null, the bias is this tensor of one row
  int outputs = 0;                 // if not 0, in place of the shape's
};

struct TensorName {
  std::string name;
  std::vector<int64_t> shape;
};

// Makes values from those of the tensors that they are derived from, if any, which lie end to end.
using TableMaker = std::function<std::vector<float>(std::span<const float> stored)>;

// Something that a network asked for, and its place among the packed weights.
struct PackedEntry {
  std::vector<const StoredTensor*> tensors;
  std::vector<const StoredTensor*> biases;  // for each tensor of a linear layer; null for none
  std::optional<LinearShape> linear;        // absent: plain fp32 values
  TableMaker make;
  size_t offset = 0;
  size_t bytes = 0;
};

// A tensor that is missing or of another shape is a UsageError.
class Weights {
 public:
  // With no `packed`, it only notes what is asked for, and its layers have no data.
  Weights(const Checkpoint& checkpoint, const Device& device, const std::byte* packed)
      : checkpoint_(checkpoint), device_(device), packed_(packed) {}

  // Several modules become one layer, with their outputs side by side. At int4, a vocabulary's table is int8.
  Linear linear(const std::vector<Module>& modules, const LinearShape& asked);
  // A layer that is not stored as it is used. `make` gives a row of weights for each output, and then the biases.
  Linear derived_linear(const std::string& recipe, const LinearShape& shape, TableMaker make,
                        const std::vector<TensorName>& tensors);
  Norm norm(const std::string& module, int width);
  Norm rms_norm(const std::string& module, int width, float epsilon);
  Table table(const std::string& module, int rows, int cols);
  // Tables that are made when the weights are packed. `recipe` names all that `make` depends on, for the cache.
  Table computed_table(const std::string& recipe, int rows, int cols, TableMaker make);
  Table derived_table(const std::string& recipe, int rows, int cols, TableMaker make, const std::string& module,
                      const std::vector<int64_t>& shape);
  Table derived_table(const std::string& recipe, int rows, int cols, TableMaker make,
                      const std::vector<TensorName>& tensors);
  // A tensor that stays in the checkpoint's file, from which the caller reads what it needs when it does.
  StoredTensor stored(const std::string& name, const std::vector<int64_t>& shape) { return *find(name, shape); }

  [[nodiscard]] bool has(std::string_view tensor) const { return checkpoint_.tensors.contains(tensor); }

  [[nodiscard]] const std::vector<PackedEntry>& entries() const { return entries_; }
  [[nodiscard]] size_t bytes() const { return bytes_; }
  // Of everything asked for, in order.
  [[nodiscard]] uint64_t hash() const { return hash_; }

 private:
  const StoredTensor* find(const std::string& name, const std::vector<int64_t>& shape);
  const float* floats(const std::string& name, const std::vector<int64_t>& shape);
  const std::byte* add(PackedEntry entry);

  const Checkpoint& checkpoint_;
  const Device& device_;
  const std::byte* packed_;
  std::vector<PackedEntry> entries_;
  size_t bytes_ = 0;
  uint64_t hash_ = 0;
};

struct LoadedWeights {
  std::shared_ptr<const std::byte> memory;  // what the layers point into
  size_t bytes = 0;
};

// Calls `build` twice: to learn what the network needs, and then, with that packed or found in the cache, for real.
LoadedWeights load_weights(const Checkpoint& checkpoint, const Device& device, FunctionRef<void(Weights&)> build);

}  // namespace headrace
