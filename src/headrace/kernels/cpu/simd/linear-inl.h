// Linear layers: a row of panels, in the form Whole or Halved.

template <class Form>
size_t panel_offset(int inputs, int output) {
  return Form::bytes(words_for<typename Form::Math>(inputs)) * (output / kPanel);
}

template <class Form>
size_t packed_bytes(int inputs, int outputs) {
  return panel_offset<Form>(inputs, round_up(outputs, kPackOutputs));
}

template <class Form>
const Panel& panel_of(const Linear& layer, int output) {
  return *reinterpret_cast<const Panel*>(layer.data + panel_offset<Form>(layer.inputs, output));
}

template <class Form>
void pack(std::span<const float> weights, std::span<const float> bias, std::byte* packed, Arena& scratch) {
  const Arena::Scope scope(scratch);
  const int outputs = static_cast<int>(bias.size());
  const int inputs = static_cast<int>(weights.size() / bias.size());
  const int width = round_up(inputs, kWidthMultiple);
  const Tensor columns = {scratch.take<float>(kPanel * width), kPanel, width, width};
  for (int first = 0; first < round_up(outputs, kPackOutputs); first += kPanel) {
    const int count = std::clamp(outputs - first, 0, kPanel);
    std::fill_n(columns.data, kPanel * width, 0.0F);
    for (int c = 0; c < count; ++c)
      std::copy_n(weights.begin() + ptrdiff_t{first + c} * inputs, inputs, columns.row(c));
    Panel& panel = *reinterpret_cast<Panel*>(packed + panel_offset<Form>(inputs, first));
    Form::fill(panel, columns);
    for (int c = 0; c < kPanel; ++c) panel.bias[c] = c < count ? bias[first + c] : 0;
  }
}

// In every form but int4, a whole panel is rows of kPanel words, one for each column.
template <class Form>
void select(const Linear& layer, std::span<const int> outputs, std::byte* packed) {
  const size_t bytes = Form::bytes(words_for<typename Form::Math>(layer.inputs));
  for (size_t i = 0; i < outputs.size(); ++i) {
    const std::byte* from = layer.data + bytes * (outputs[i] / kPanel) + sizeof(Word) * (outputs[i] % kPanel);
    std::byte* to = packed + bytes * (i / kPanel) + sizeof(Word) * (i % kPanel);
    for (size_t at = 0; at < bytes; at += kPanel * sizeof(Word)) std::memcpy(to + at, from + at, sizeof(Word));
  }
}

template <class Form>
void unpack(const Linear& layer, int output, float gain, float* out) {
  using Math = typename Form::Math;
  const Panel& panel = panel_of<Form>(layer, output);
  const int column = output % kPanel;
  const int width = round_up(layer.inputs, kWidthMultiple);
  const int depth = words_for<Math>(width);
  using Values = std::array<std::conditional_t<Math::kQuantised, int8_t, float>, Math::kValuesPerWord>;
  for (int k = 0; k < depth; ++k) {
    std::ranges::copy(std::bit_cast<Values>(Form::word(panel, depth, k, column)), out + k * Math::kValuesPerWord);
  }
  if constexpr (Math::kQuantised) rotate(out, width, out);  // its own inverse, but for the size that is in the scale
  for (int i = 0; i < width; i += kLanes) store(load(out + i) * splat(panel.scale[column] * gain), out + i);
}

template <class Math>
void prepare(const Tensor& x, int first_row, const LinearOptions& options, const Operand& out, Arena& scratch) {
  const Arena::Scope scope(scratch);
  const bool gated = options.gate != Activation::none;
  const int width = gated ? x.cols / 2 : round_up(x.cols * options.taps, kWidthMultiple);
  auto* spare = scratch.take<float>(width);
  for (int r = 0; r < out.rows; ++r) {
    const int centre = (first_row + r) * options.stride;
    const float* values = x.row(centre);
    if (centre + 1 < x.rows) prefetch(x.row(centre + 1), x.cols);
    if (gated) {
      for (int i = 0; i < width; i += kLanes) {
        store(activate(options.gate, load(values + i)) * load(values + width + i), spare + i);
      }
      values = spare;
    } else if (width != x.cols || options.taps > 1) {
      std::fill_n(spare, width, 0.0F);
      for (int tap = 0; tap < options.taps; ++tap) {
        const int source = centre + tap - options.taps / 2;
        if (source >= 0 && source < x.rows) std::copy_n(x.row(source), x.cols, spare + tap * x.cols);
      }
      values = spare;
    }
    if (options.norm != nullptr) {
      normalise(values, width, *options.norm, spare);
      values = spare;
    }
    if (out.bounds.binds()) {
      for (int i = 0; i < width; i += kLanes) store(clamp(load(values + i), out.bounds), spare + i);
      values = spare;
    }
    out.scales[r] = encode_row<Math>(values, width, spare, out.words + r * out.stride);
  }
}

// An Output that is known when compiling.
using Ending = Output;

template <Ending kEnding>
HWY_INLINE void write_output(Floats y, float* to) {
  y = kEnding.coarse ? coarse_gelu(y) : activate(kEnding.activation, y);
  store(kEnding.add ? y + load(to) : y, to);
}

// Calls `body` with the Ending that `how` stands for.
template <int kIndex = 0, class Body>
HWY_INLINE void with_ending(Output how, const Body& body) {
  constexpr auto kActivation = static_cast<Activation>(kIndex);
  if constexpr (kActivation < Activation::sigmoid) {
    if (how.activation != kActivation) return with_ending<kIndex + 1>(how, body);
  }
  // The two forms of GELU differ by as little as the coarse one errs.
  if (how.coarse && (kActivation == Activation::gelu || kActivation == Activation::gelu_tanh)) {
    body.template operator()<Ending{.activation = Activation::gelu, .coarse = true}>();
  } else if (how.add) {
    body.template operator()<Ending{.activation = kActivation, .add = true}>();
  } else {
    body.template operator()<Ending{.activation = kActivation}>();
  }
}

template <class Math, Ending kEnding>
void finish(const Word* sums, const Operand& x, const Panel& panel, float* out, ptrdiff_t stride) {
  for (int r = 0; r < x.rows; ++r, sums += kPanel, out += stride) {
    const Floats row_scale = splat(x.scales[r]);
#pragma unroll
    for (int i = 0; i < kPanel; i += kLanes) {
      const Floats sum = Math::value(load(sums + i));
      write_output<kEnding>(hn::MulAdd(sum, load(&panel.scale[i]) * row_scale, load(&panel.bias[i])), out + i);
    }
  }
}

// Few layers have bounds, so the others' loops are spared them.
template <class Math>
void finish_within(Bounds bounds, Output how, const Word* sums, const Operand& x, const Panel& panel,
                   const Tensor& out) {
  for (int r = 0; r < x.rows; ++r, sums += kPanel) {
    const Floats row_scale = splat(x.scales[r]);
    for (int i = 0; i < kPanel; i += kLanes) {
      Floats y = hn::MulAdd(Math::value(load(sums + i)), load(&panel.scale[i]) * row_scale, load(&panel.bias[i]));
      y = activate(how.activation, clamp(y, bounds));
      store(how.add ? y + load(out.row(r) + i) : y, out.row(r) + i);
    }
  }
}

template <class Form>
void multiply(const Operand& x, const Linear& layer, int first_output, Output how, const Tensor& out) {
  using Math = typename Form::Math;
  alignas(64) std::array<Word, size_t{kBlockRows} * kPanel> sums;
  auto* finisher = finish<Math, Ending{}>;
  with_ending(how, [&]<Ending kEnding>() { finisher = finish<Math, kEnding>; });
  for (int column = 0; column < round_up(out.cols, kPackOutputs); column += kPanel) {
    const Panel& panel = panel_of<Form>(layer, first_output + column);
    Form::multiply(panel, x, words_for<Math>(layer.inputs), sums.data(), out.columns(column, kPanel));
    if (layer.output_bounds.binds()) {
      finish_within<Math>(layer.output_bounds, how, sums.data(), x, panel, out.columns(column, kPanel));
    } else {
      finisher(sums.data(), x, panel, out.data + column, out.stride);
    }
  }
}
