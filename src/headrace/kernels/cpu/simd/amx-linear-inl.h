// Linear layers on AMX. They read the panels of DotMath, and give its bits.

#if HWY_TARGET == HWY_AVX3

// Asks for the next panels' lines a few at a time. Several streams keep more reads in flight than one does.
class PanelFetcher {
 public:
  PanelFetcher(const std::byte* panel, size_t bytes, int turns)
      : at_(panel), stream_bytes_(bytes / kStreams), lines_(ceil_div(static_cast<int>(stream_bytes_ / 64), turns)) {}

  HWY_INLINE void take_turn() {
    for (int line = 0; line < lines_; ++line, at_ += 64) {
#pragma unroll
      for (int stream = 0; stream < kStreams; ++stream) __builtin_prefetch(at_ + stream * stream_bytes_, 0, 2);
    }
  }

 private:
  static constexpr int kStreams = 4;

  const std::byte* at_;
  size_t stream_bytes_;
  int lines_;
};

// Each square of sums is scaled, activated and written while the next one is multiplied.
template <class Form, Ending kEnding>
void multiply_squares(const Operand& given, const Linear& layer, int first_output, const Tensor& out) {
  // Rows meet two panels in turn, which brings them into L1 half as often and writes longer pieces of each.
  constexpr int kPanels = 2;
  struct Unfinished {
    const Word* sums;
    const float* row_scales;
    float* out;
    int rows = 0;
    std::array<Words, 2> start;
    std::array<Floats, 2> scale, bias;
  };
  const Operand x = given;
  const ptrdiff_t stride = out.stride;
  const int depth = words_for<DotMath>(layer.inputs);
  const int turns = depth / kMatrixSide;
  const int rows_per_turn = ceil_div(kSquareSide, turns);
  alignas(64) std::array<Word, size_t{kSquareSide} * kSquareSide> sums;
  Unfinished last = {};
  const auto finish_rows = [&](int count) HWY_ATTR {
    for (; count > 0 && last.rows > 0; --count, --last.rows, last.sums += kSquareSide, last.out += stride) {
      const Floats row_scale = splat(*last.row_scales++);
#pragma unroll
      for (int v = 0; v < 2; ++v) {
        __builtin_prefetch(last.out + kPanels * kPanel + v * kLanes, 0, 2);
        const Floats sum = DotMath::value(load(last.sums + v * kLanes) + last.start[v]);
        write_output<kEnding>(hn::MulAdd(sum, last.scale[v] * row_scale, last.bias[v]), last.out + v * kLanes);
      }
    }
  };

  const Arena::Scope scope(scratch());
  Word* spare = scratch().take<Word>(size_t{kPanels} * kPanel * depth);
  const size_t bytes = Form::bytes(depth);
  const MatrixRegisters registers;
  for (int first = 0; first < out.cols; first += kPanels * kPanel) {
    const int count = std::min(kPanels, ceil_div(out.cols - first, kPanel));
    std::array<const Panel*, kPanels> panels{};
    std::array<const Word*, kPanels> weights{};
    for (int i = 0; i < count; ++i) {
      panels[i] = &panel_of<Form>(layer, first_output + first + i * kPanel);
      weights[i] = Form::whole_words(*panels[i], depth, spare + i * kPanel * depth);
    }
    PanelFetcher next(reinterpret_cast<const std::byte*>(panels[0]) + count * bytes, count * bytes,
                      turns * (count * kPanel / kSquareSide) * ceil_div(x.rows, kSquareSide));
    for (int row = 0; row < x.rows; row += kSquareSide) {
      for (int column = 0; column < count * kPanel; column += kSquareSide) {
        const Panel& panel = *panels[column / kPanel];
        const int half = column % kPanel;
        multiply_square<Elements::int8>({.x = x.words + row * x.stride,
                                         .x_stride = x.stride,
                                         .weights = weights[column / kPanel] + half,
                                         .weights_stride = kPanel,
                                         .depth = depth,
                                         .sums = sums.data(),
                                         .sums_stride = kSquareSide,
                                         .tall = x.rows - row > kMatrixSide},
                                        [&]() HWY_ATTR {
                                          next.take_turn();
                                          finish_rows(rows_per_turn);
                                        });
        last = {.sums = sums.data(),
                .row_scales = x.scales + row,
                .out = out.row(row) + first + column,
                .rows = std::min(kSquareSide, x.rows - row),
                .start = {load(&panel.start[half]), load(&panel.start[half + kLanes])},
                .scale = {load(&panel.scale[half]), load(&panel.scale[half + kLanes])},
                .bias = {load(&panel.bias[half]), load(&panel.bias[half + kLanes])}};
      }
    }
  }
  finish_rows(kSquareSide);
}

template <class Form>
void multiply_on_matrices(const Operand& x, const Linear& layer, int first_output, Output how, const Tensor& out) {
  // A few rows only wait for memory. Other widths, and bounds, are rare.
  if (x.rows <= 4 || words_for<DotMath>(layer.inputs) % kMatrixSide != 0 || layer.output_bounds.binds()) {
    multiply<Form>(x, layer, first_output, how, out);
    return;
  }
  with_ending(how, [&]<Ending kEnding>() { multiply_squares<Form, kEnding>(x, layer, first_output, out); });
}

#endif
