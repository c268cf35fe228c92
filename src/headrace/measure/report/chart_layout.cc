#include "headrace/measure/report/chart_layout.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace headrace {
namespace {

constexpr double kLetterWidth = 6.6;
constexpr double kLineHeight = 15;
constexpr double kLabelGap = 10;

// Covers some values with round steps.
class Axis {
 public:
  Axis(std::vector<double> values, bool from_zero, double start, double end) : start_(start), end_(end) {
    if (from_zero || values.empty()) values.push_back(0);
    const bool whole = std::ranges::all_of(values, [](double value) { return value == std::round(value); });
    const auto [least, most] = std::ranges::minmax(values);
    const double room = most > least ? 0.04 * (most - least) : std::max(0.05 * std::abs(most), 0.01);
    const double low = least >= 0 ? std::max(least - room, 0.0) : least - room;
    const double rough = std::max((most + room - low) / 7, whole ? 1.0 : 0.0);
    const double power = std::pow(10, std::floor(std::log10(rough)));
    for (const double factor : {10, 5, 2, 1}) {
      if (factor * power >= rough) step_ = factor * power;
    }
    first_ = std::floor(low / step_);
    steps_ = static_cast<int>(std::ceil((most + room) / step_) - first_);
  }

  [[nodiscard]] double place(double value) const {
    return start_ + (value / step_ - first_) / steps_ * (end_ - start_);
  }

  [[nodiscard]] std::vector<ChartTick> ticks() const {
    const int decimals = std::max(0, static_cast<int>(std::ceil(-std::log10(step_) - 1e-9)));
    std::vector<ChartTick> ticks;
    for (int at = 0; at <= steps_; ++at) {
      const double value = (first_ + at) * step_;
      ticks.push_back({place(value), fmt::format("{:.{}f}", value, decimals)});
    }
    return ticks;
  }

 private:
  double start_;
  double end_;
  double step_ = 1;
  double first_ = 0;
  int steps_ = 1;
};

bool finite(const ChartPoint& point) { return std::isfinite(point.x) && std::isfinite(point.y); }

double width_of(const PlacedLabel& label) { return kLetterWidth * static_cast<double>(label.text.size()); }

// Above its point, or on the nearest line that earlier labels have left free.
PlacedLabel label_for(const PlacedPoint& point, const std::string& text, const std::vector<PlacedLabel>& earlier) {
  PlacedLabel label{.y = point.y - kLabelGap, .text = text};
  label.x = std::max(std::min(point.x - width_of(label) / 2, kPlotRight - width_of(label)), kPlotLeft + 4);
  const auto collides = [&](const PlacedLabel& other) {
    return std::abs(other.y - label.y) < kLineHeight && label.x < other.x + width_of(other) &&
           other.x < label.x + width_of(label);
  };
  if (std::ranges::any_of(earlier, collides)) label.y = point.y + 2 * kLabelGap;
  while (std::ranges::any_of(earlier, collides)) label.y += kLineHeight;
  return label;
}

}  // namespace

std::string spell_figure(double value) {
  return std::abs(value) >= 99.95 ? fmt::format("{:.0f}", value) : fmt::format("{:.3g}", value);
}

ChartLayout lay_out(const ReportChart& chart) {
  std::vector<double> xs;
  std::vector<double> ys;
  for (const ChartSeries& series : chart.series) {
    for (const ChartPoint& point : series.points) {
      if (!finite(point)) continue;
      xs.push_back(point.x);
      ys.push_back(point.y);
    }
  }
  if (chart.level) ys.push_back(chart.level->second);
  const bool lines = std::ranges::any_of(chart.series, &ChartSeries::joined);
  const Axis x_axis(xs, lines, kPlotLeft, kPlotRight);
  const Axis y_axis(ys, lines, kPlotBottom, kPlotTop);

  ChartLayout layout{.x_ticks = x_axis.ticks(), .y_ticks = y_axis.ticks()};
  if (chart.level) layout.level = {y_axis.place(chart.level->second), chart.level->first};
  for (const ChartSeries& series : chart.series) {
    std::vector<PlacedPoint>& placed = layout.series.emplace_back();
    for (const ChartPoint& point : series.points) {
      if (!finite(point)) continue;
      const std::string hover = fmt::format("{}: {}, {}", point.label.empty() ? series.name : point.label,
                                            spell_figure(point.x), spell_figure(point.y));
      placed.push_back({x_axis.place(point.x), y_axis.place(point.y), hover, point.marked});
      if (point.marked) layout.labels.push_back(label_for(placed.back(), point.label, layout.labels));
    }
  }
  return layout;
}

}  // namespace headrace
