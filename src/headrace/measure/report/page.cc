#include <algorithm>
#include <cmath>
#include <inja/inja.hpp>

#include "headrace/measure/report/chart_layout.h"
#include "headrace/measure/report/formats.h"
#include "headrace/text/utf8.h"
#include "headrace/text/word_changes.h"

namespace headrace {
namespace {

using Data = inja::json;

constexpr std::string_view kTemplate =
#include "report_page.inc"
    ;
constexpr size_t kColours = 8;
constexpr size_t kMostDotted = 24;  // a line of more points is drawn bare

std::string spot(double coordinate) { return fmt::format("{:.1f}", coordinate); }

Data data_of(const ReportNote& note) { return {{"kind", "note"}, {"text", note.text}, {"warning", note.warning}}; }

Data data_of(const ReportTable& table) {
  std::vector<const char*> styles(table.columns.size());
  for (size_t column = 0; column < styles.size(); ++column)
    styles[column] = holds_numbers(table, column) ? "number" : "text";
  const auto cells = [&](std::vector<std::string> texts) {
    texts.resize(styles.size());
    Data list = Data::array();
    for (size_t at = 0; at < texts.size(); ++at) list.push_back({{"text", texts[at]}, {"style", styles[at]}});
    return list;
  };
  Data rows = Data::array();
  for (const auto& row : table.rows) rows.push_back(cells(row));
  return {{"kind", "table"}, {"title", table.title}, {"columns", cells(table.columns)}, {"rows", rows}};
}

Data data_of(const std::vector<ChartTick>& ticks) {
  Data list = Data::array();
  for (const auto& [at, text] : ticks) list.push_back({{"at", spot(at)}, {"text", text}});
  return list;
}

Data data_of(const ReportChart& chart) {
  const ChartLayout layout = lay_out(chart);
  Data series = Data::array();
  for (size_t at = 0; at < chart.series.size(); ++at) {
    const std::vector<PlacedPoint>& points = layout.series[at];
    if (points.empty()) continue;
    const bool joined = chart.series[at].joined;
    std::string line;
    Data dots = Data::array();
    for (const auto& [x, y, hover, marked] : points) {
      if (joined) line += fmt::format("{},{} ", spot(x), spot(y));
      if (marked || !joined || points.size() <= kMostDotted) {
        dots.push_back({{"x", spot(x)}, {"y", spot(y)}, {"hover", hover}, {"marked", marked}});
      }
    }
    series.push_back({{"name", chart.series[at].name}, {"colour", at % kColours}, {"line", line}, {"dots", dots}});
  }
  Data labels = Data::array();
  for (const auto& [x, y, text] : layout.labels) labels.push_back({{"x", spot(x)}, {"y", spot(y)}, {"text", text}});
  return {{"kind", "chart"},
          {"title", chart.title},
          {"x_title", chart.x_title},
          {"y_title", chart.y_title},
          {"x_ticks", data_of(layout.x_ticks)},
          {"y_ticks", data_of(layout.y_ticks)},
          {"levels", data_of(layout.level ? std::vector{*layout.level} : std::vector<ChartTick>())},
          {"series", series},
          {"labels", labels}};
}

Data data_of(const ReportBars& bars) {
  double most = 0;
  for (const auto& [name, value] : bars.bars) most = std::isfinite(value) ? std::max(most, value) : most;
  Data list = Data::array();
  for (const auto& [name, value] : bars.bars) {
    const double share = std::isfinite(value) && value > 0 ? value / most : 0;
    list.push_back({{"name", name}, {"figure", spell_figure(value)}, {"percent", spot(100 * share)}});
  }
  return {{"kind", "bars"}, {"title", bars.title}, {"unit", bars.unit}, {"bars", list}};
}

Data data_of(const ReportChanges& changes) {
  Data outputs = Data::array();
  for (const auto& [input, candidate, reference] : changes.outputs) {
    Data sides = Data::array();
    for (const std::vector<TextStretch>& side : word_changes(candidate, reference)) {
      Data& stretches = sides.emplace_back(Data::array());
      for (const auto& [text, changed] : side) stretches.push_back({{"text", text}, {"changed", changed}});
    }
    outputs.push_back({{"input", input}, {"sides", sides}});
  }
  return {{"kind", "changes"}, {"title", changes.title}, {"outputs", outputs}};
}

}  // namespace

std::string html_page(const Report& report) {
  Data blocks = Data::array();
  for (const ReportBlock& block : report.blocks) {
    blocks.push_back(std::visit([](const auto& shown) { return data_of(shown); }, block));
  }
  Data facts = Data::array();
  for (const auto& [name, value] : report.facts) facts.push_back({{"name", name}, {"value", value}});
  const Data frame = {{"width", kChartWidth}, {"height", kChartHeight}, {"left", kPlotLeft},
                      {"right", kPlotRight},  {"top", kPlotTop},        {"bottom", kPlotBottom}};

  inja::Environment templates;
  templates.set_html_autoescape(true);
  templates.set_trim_blocks(true);
  return replace_invalid_utf8(templates.render(
      kTemplate,
      {{"title", report.title}, {"clock", report.clock}, {"facts", facts}, {"parts", blocks}, {"frame", frame}}));
}

}  // namespace headrace
