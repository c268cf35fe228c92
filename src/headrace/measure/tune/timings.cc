#include "headrace/measure/tune/timings.h"

#include <algorithm>
#include <cmath>

namespace headrace {

void TimingNoise::add_repeat(double seconds, double seconds_again) {
  gaps_.push_back(std::log(seconds / seconds_again));
}

// A guess counts as one repeat, so that a few lucky ones do not make the machine seem steady.
double TimingNoise::deviation() const {
  constexpr double kGuess = 0.04;
  double squares = kGuess * kGuess;
  for (const double gap : gaps_) squares += gap * gap / 2;
  return std::sqrt(squares / static_cast<double>(gaps_.size() + 1));
}

double TimingPairs::weight(const std::pair<double, double>& pair) const {
  double total = 0;
  for (const auto& [rival, own] : pairs_) total += rival + own;
  return (pair.first + pair.second) / total;
}

double TimingPairs::gain() const {
  double sum = 0;
  for (const auto& pair : pairs_) sum += weight(pair) * std::log(pair.first / pair.second);
  return sum;
}

double TimingPairs::standard_error(const TimingNoise& noise) const {
  const double mean = gain();
  double squares = 0;
  double squared_weights = 0;
  for (const auto& pair : pairs_) {
    squares += std::pow(std::log(pair.first / pair.second) - mean, 2);
    squared_weights += std::pow(weight(pair), 2);
  }
  const double spread = count() > 1 ? squares / (count() - 1) : 0;
  return std::sqrt(std::max(spread, 2 * std::pow(noise.deviation(), 2)) * squared_weights);
}

}  // namespace headrace
