// Gated DeltaNet, token by token. The chunked form takes about as many multiplications, and its sums would depend on
// where a step cuts a prompt. The columns of a head's matrix do not meet, so it is stored in strips that stay in L1
// while a block of tokens passes.

constexpr int kDeltaRows = 64;

// The tokens of a block, for one head of values.
struct DeltaBlock {
  Tensor queries, keys, values;
  const float* kept;     // for each token, the share of the matrix that is left
  const float* written;  // and the share of the error that is put right
  Tensor out;
};

// For each token: S = kept S; S += k (written (v - k S)); out = q S. One pass over S also makes the next token's k S.
template <int kVectors>
HWY_NOINLINE void advance_strips(const DeltaBlock& block, const float* old_matrix, float* matrix, int column) {
  constexpr ptrdiff_t kWidth = ptrdiff_t{kVectors} * kLanes;
  const ptrdiff_t size = block.keys.cols;
  for (; column + kWidth <= block.values.cols; column += kWidth) {
    const float* from = old_matrix + column * size;
    float* to = matrix + column * size;
    std::array<Floats, kVectors> recalled;
    recalled.fill(splat(0));
    for (ptrdiff_t i = 0; i < size; ++i) {
      const Floats key = splat(block.keys.data[i]);
#pragma unroll
      for (int v = 0; v < kVectors; ++v) {
        recalled[v] = hn::MulAdd(key, load(from + i * kWidth + v * kLanes), recalled[v]);
      }
    }

    for (int r = 0; r < block.keys.rows; ++r, from = to) {
      const float* queries = block.queries.row(r);
      const float* keys = block.keys.row(r);
      const float* next_keys = block.keys.row(std::min(r + 1, block.keys.rows - 1));
      const Floats kept = splat(block.kept[r]);
      std::array<Floats, kVectors> change;
      std::array<Floats, kVectors> result;
#pragma unroll
      for (int v = 0; v < kVectors; ++v) {
        const Floats value = load(block.values.row(r) + column + v * kLanes);
        change[v] = hn::NegMulAdd(kept, recalled[v], value) * splat(block.written[r]);
        result[v] = recalled[v] = splat(0);
      }
      for (ptrdiff_t i = 0; i < size; ++i) {
        const Floats query = splat(queries[i]);
        const Floats key = splat(keys[i]);
        const Floats next_key = splat(next_keys[i]);
#pragma unroll
        for (int v = 0; v < kVectors; ++v) {
          const Floats cell = hn::MulAdd(key, change[v], kept * load(from + i * kWidth + v * kLanes));
          store(cell, to + i * kWidth + v * kLanes);
          result[v] = hn::MulAdd(query, cell, result[v]);
          recalled[v] = hn::MulAdd(next_key, cell, recalled[v]);
        }
      }
#pragma unroll
      for (int v = 0; v < kVectors; ++v) store(result[v], block.out.row(r) + column + v * kLanes);
    }
  }
  if constexpr (kVectors > 1) advance_strips<kVectors / 2>(block, old_matrix, matrix, column);
}

// Filters the channels of `x` from `first` on. `window` holds their earlier inputs, and has room for these after them.
void convolve(const Tensor& x, const Table& filters, int first, const Tensor& window, const Tensor& out) {
  for (int r = 0; r < x.rows; ++r) {
    if (r + 2 < x.rows) prefetch(x.row(r + 2) + first, out.cols);
    for (int i = 0; i < out.cols; i += kLanes) {
      store(load(x.row(r) + first + i), window.row(r + filters.rows - 1) + i);
      Floats sum = splat(0);
      for (int tap = 0; tap < filters.rows; ++tap) {
        sum = hn::MulAdd(load(window.row(r + tap) + i), load(filters.data + tap * filters.cols + first + i), sum);
      }
      store(activate(Activation::swish, sum), out.row(r) + i);
    }
  }
}

void set_lengths(const Tensor& x, float length) {
  for (int r = 0; r < x.rows; ++r) {
    float* row = x.row(r);
    Floats squares = splat(0);
    for (int i = 0; i < x.cols; i += kLanes) squares = hn::MulAdd(load(row + i), load(row + i), squares);
    const Floats gain = splat(length / std::sqrt(hn::ReduceSum(kFloats, squares) + 1e-6F));
    for (int i = 0; i < x.cols; i += kLanes) store(load(row + i) * gain, row + i);
  }
}

// It stops falling at e^-40, which keeps the matrix away from the slow denormal range.
float share_kept(float step, float rate) {
  const float softplus = std::max(step, 0.0F) + std::log1p(std::exp(-std::abs(step)));
  return std::exp(-std::min(rate * softplus, 40.0F));
}

void normalise_and_gate(const Tensor& x, const Norm& norm, const Tensor& gates, const Tensor& out) {
  for (int r = 0; r < x.rows; ++r) {
    if (r + 2 < x.rows) prefetch(gates.row(r + 2), x.cols);
    normalise(x.row(r), x.cols, norm, x.row(r));
    for (int i = 0; i < x.cols; i += kLanes) {
      store(load(x.row(r) + i) * activate(Activation::swish, load(gates.row(r) + i)), out.row(r) + i);
    }
  }
}

void gated_delta(const DeltaRun& run, const DeltaLayer& layer, const Tensor& out, Arena& scratch) {
  const Arena::Scope scope(scratch);
  const DeltaShape& shape = layer.shape;
  const int size = shape.key_size;
  const int channels = shape.head_channels();
  const int all_keys = shape.key_heads * size;
  const int earlier = (shape.taps - 1) * channels;
  const auto make = [&](int rows, int cols) {
    return Tensor{scratch.take<float>(size_t(rows) * cols), rows, cols, cols};
  };
  const Tensor window = make(shape.taps - 1 + kDeltaRows, channels);
  const Tensor filtered = make(kDeltaRows, channels);
  const Tensor results = make(kDeltaRows, shape.value_size);

  float* state = run.new_state != nullptr ? run.new_state : scratch.take<float>(shape.head_floats());
  if (run.old_state == nullptr) std::fill_n(state, shape.head_floats(), 0.0F);
  const float* old_state = run.old_state != nullptr ? run.old_state : state;

  for (int first = 0; first < run.x.rows; first += kDeltaRows, old_state = state) {
    const int rows = std::min(kDeltaRows, run.x.rows - first);
    const Tensor x = run.x.slice(first, rows);
    const Tensor queries = filtered.slice(0, rows).columns(0, size);
    const Tensor keys = filtered.slice(0, rows).columns(size, size);
    const Tensor values = filtered.slice(0, rows).columns(2 * size, channels - 2 * size);
    std::copy_n(old_state, earlier, window.data);
    convolve(x, layer.filters, run.head * size, window.columns(0, size), queries);
    convolve(x, layer.filters, all_keys + run.head * size, window.columns(size, size), keys);
    convolve(x, layer.filters, 2 * all_keys + run.head * values.cols, window.columns(2 * size, values.cols), values);
    std::copy_n(window.row(rows), earlier, state);
    set_lengths(queries, 1 / std::sqrt(static_cast<float>(size)));
    set_lengths(keys, 1);

    for (int member = 0; member < shape.group(); ++member) {
      const int head = run.head * shape.group() + member;
      std::array<float, kDeltaRows> kept{};
      std::array<float, kDeltaRows> written{};
      for (int r = 0; r < rows; ++r) {
        const float* controls = run.controls.row(first + r) + head;
        written[r] = 1 / (1 + std::exp(-std::max(controls[0], -40.0F)));
        kept[r] = share_kept(controls[shape.value_heads] + layer.decay.data[shape.value_heads + head],
                             layer.decay.data[head]);
      }
      const DeltaBlock block = {queries,     keys,           values.part(member, shape.group()),
                                kept.data(), written.data(), results.slice(0, rows)};
      const ptrdiff_t matrix = earlier + ptrdiff_t{member} * size * shape.value_size;
      advance_strips<kTileVectors>(block, old_state + matrix, state + matrix, 0);
      normalise_and_gate(block.out, layer.norm, x.columns(layer.filters.cols, out.cols).part(head, shape.value_heads),
                         out.slice(first, rows).part(head, shape.value_heads));
    }
  }
}
