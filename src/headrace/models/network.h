#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "headrace/features/features.h"
#include "headrace/features/picture.h"
#include "headrace/kernels/step.h"

namespace headrace {

// For each alignment head, the cross-attention scores of each token so far: [head][token][input position].
using Trace = std::vector<std::vector<float>>;

// Rows whose scores are to be appended to a trace.
struct TraceRun {
  int first_row = 0;
  int rows = 0;
  std::byte* context = nullptr;
  Trace* trace = nullptr;
};

// What a tower takes in one go: a picture or a few frames of one size, or else a sound.
struct TowerInput {
  std::vector<Picture> pictures;
  Features sound;
};

// Media whose encoding takes the place of some tokens of a prompt.
struct PlacedMedia {
  TowerInput input;
  uint64_t hash = 0;  // of the input
  int first_position = 0;
  int rows = 0;
  int grid_width = 0;  // if not 0, its rows have the positions of a grid with lines of so many
};

// Rows of a step that are media's, from its row `skipped` on.
struct MediaRun {
  int first_row = 0;
  int rows = 0;
  int skipped = 0;
  const PlacedMedia* media = nullptr;
  bool reuse = true;  // whether an earlier encoding will do
};

// The tokens of one decoding step, end to end.
struct Batch {
  std::span<const int> tokens;
  std::span<const Run> runs;
  std::span<const ContextRun> contexts;
  std::span<const TraceRun> traces;
  std::span<const LogitQuery> queries;
  std::span<const MediaRun> media;
  std::span<const std::span<const PlacedMedia>> layouts;  // for each run, all the media of its prompt
  const Linear* output = nullptr;                         // if set, in place of the network's output layer

  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): `own` is a member of the network
  [[nodiscard]] const Linear& output_or(const Linear& own) const { return output != nullptr ? *output : own; }
};

// An input, and where its encoding goes.
struct Encoding {
  const Features* input = nullptr;
  Context context;
};

// What a request keeps on the device: a context that its beams share, and pages for each of them.
struct Needs {
  size_t memory_bytes = 0;  // for Context::memories
  int most_input_tokens = 0;
  int most_positions = 0;
  PageShape page;
  size_t state_bytes = 0;  // of each sequence's recurrent state
  // A step reads all the decoder's weights. With this many rows in it, that is the smaller part of its time.
  int rows_per_step = 0;
};

// A model's arithmetic. Safe from several threads, each with a Step of its own.
class Network {
 public:
  virtual ~Network() = default;

  [[nodiscard]] virtual Needs needs() const = 0;
  [[nodiscard]] virtual const Linear& output() const = 0;

  virtual void encode(Step& step, std::span<const Encoding> inputs) const = 0;
  virtual void decode(Step& step, const Batch& batch, std::span<LogitSummary> summaries) const = 0;
};

}  // namespace headrace
