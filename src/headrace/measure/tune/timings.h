#pragma once

// Whether one setting is faster than another, on a machine whose speed wanders. All sizes are logarithms of ratios.

#include <utility>
#include <vector>

namespace headrace {

// The standard deviation of one timing, as repeats of the same work show it.
class TimingNoise {
 public:
  void add_repeat(double seconds, double seconds_again);
  [[nodiscard]] double deviation() const;

 private:
  std::vector<double> gaps_;
};

// Times of two settings for the same rows, each pair taken close together.
class TimingPairs {
 public:
  void add(double rival_seconds, double seconds) { pairs_.emplace_back(rival_seconds, seconds); }

  [[nodiscard]] int count() const { return static_cast<int>(pairs_.size()); }
  // Above 0 if it is faster than its rival. A pair weighs as much as it took time.
  [[nodiscard]] double gain() const;
  // From the noise or from the pairs' own spread, whichever is more.
  [[nodiscard]] double standard_error(const TimingNoise& noise) const;

 private:
  [[nodiscard]] double weight(const std::pair<double, double>& pair) const;

  std::vector<std::pair<double, double>> pairs_;
};

}  // namespace headrace
