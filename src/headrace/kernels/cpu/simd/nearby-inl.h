// Operations in which a row depends on the few rows before it.

void convolve_row(const Tensor& x, int row, const Table& filters, float* out) {
  const int taps = std::min(filters.rows, row + 1);
  for (int i = 0; i < x.cols; i += kLanes) {
    Floats sum = splat(0);
    for (int back = 0; back < taps; ++back) {
      sum = hn::MulAdd(load(x.row(row - back) + i), load(filters.data + back * filters.cols + i), sum);
    }
    store(sum, out + i);
  }
}

void attend_nearby(const NearbyHead& head, int row, float* out, Arena& scratch) {
  const Arena::Scope scope(scratch);
  const NearbyOptions& options = *head.options;
  const int size = head.queries.cols;
  const int length = std::min(options.distances.rows, row + 1);
  auto* scores = scratch.take<float>(round_up(length, kLanes));
  std::fill_n(scores, round_up(length, kLanes), 0.0F);
  for (int back = 0; back < length; ++back) {
    const float* distance = options.distances.data + back * options.distances.cols + head.index * size;
    Floats sum = splat(0);
    for (int i = 0; i < size; i += kLanes) {
      const Floats query = load(head.queries.row(row) + i) * load(options.query_gains + i);
      sum = hn::MulAdd(query, load(head.keys.row(row - back) + i) + load(distance + i), sum);
    }
    scores[back] = hn::ReduceSum(kFloats, sum);
  }

  Floats peak = splat(kImpossible);
  for (int first = 0; first < length; first += kLanes) {
    const auto real = hn::FirstN(kFloats, std::min(kLanes, length - first));
    const Floats score = hn::IfThenElse(real, soft_cap(load(scores + first), options.cap), splat(kImpossible));
    store(score, scores + first);
    peak = hn::Max(peak, score);
  }
  const Floats share = splat(soften(scores, length, peak));
  for (int i = 0; i < size; i += kLanes) {
    Floats sum = splat(0);
    for (int back = 0; back < length; ++back) {
      sum = hn::MulAdd(splat(scores[back]), load(head.values.row(row - back) + i), sum);
    }
    store(sum * share, out + i);
  }
}
