#pragma once

// Where each part of a chart goes, in the units of a picture that is kChartWidth by kChartHeight.

#include <optional>
#include <string>
#include <vector>

#include "headrace/measure/report.h"

namespace headrace {

inline constexpr double kChartWidth = 860;
inline constexpr double kChartHeight = 330;
// The plot, within the picture.
inline constexpr double kPlotLeft = 64;
inline constexpr double kPlotRight = kChartWidth - 20;
inline constexpr double kPlotTop = 18;
inline constexpr double kPlotBottom = kChartHeight - 46;

struct ChartTick {
  double at = 0;
  std::string text;
};

struct PlacedPoint {
  double x = 0;
  double y = 0;
  std::string hover;
  bool marked = false;
};

struct PlacedLabel {
  double x = 0;  // of its left end
  double y = 0;
  std::string text;
};

struct ChartLayout {
  std::vector<ChartTick> x_ticks;
  std::vector<ChartTick> y_ticks;
  std::vector<std::vector<PlacedPoint>> series;
  std::vector<PlacedLabel> labels;
  std::optional<ChartTick> level;
};

// A point that is not finite has no place. Axes with lines on them start at zero.
ChartLayout lay_out(const ReportChart& chart);

// Three significant digits, or all those before the point.
std::string spell_figure(double value);

}  // namespace headrace
