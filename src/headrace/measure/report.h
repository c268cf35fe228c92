#pragma once

// What a measurement found, apart from how it is shown. All strings are plain text.

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace headrace {

using ReportJson = nlohmann::ordered_json;

struct ReportNote {
  std::string text;
  bool warning = false;
};

struct ReportTable {
  std::string title;
  std::vector<std::string> columns;
  std::vector<std::vector<std::string>> rows;
};

struct ChartPoint {
  double x = 0;
  double y = 0;
  std::string label;  // shown on hovering, or beside the point if it is marked
  bool marked = false;
};

struct ChartSeries {
  std::string name;
  std::vector<ChartPoint> points;
  bool joined = true;
};

struct ReportChart {
  std::string title;
  std::string x_title;
  std::string y_title;
  std::vector<ChartSeries> series;
  std::optional<std::pair<std::string, double>> level;  // a named line across, such as a floor or a peak
};

struct ReportBars {
  std::string title;
  std::string unit;
  std::vector<std::pair<std::string, double>> bars;
};

struct ChangedOutput {
  std::string input;
  std::string candidate;
  std::string reference;
};

// Side by side, with the words that differ marked.
struct ReportChanges {
  std::string title;
  std::vector<ChangedOutput> outputs;
};

using ReportBlock = std::variant<ReportNote, ReportTable, ReportChart, ReportBars, ReportChanges>;

struct Report {
  std::string title;
  std::string clock;  // what the times cover
  // The model, its revision and the settings. The machine and the versions are added when the report is written.
  std::vector<std::pair<std::string, std::string>> facts;
  std::vector<ReportBlock> blocks;  // a terminal shows the notes and tables
};

// Where a command's findings go: to standard output, and into a folder if one is named.
class Reporter {
 public:
  // `name` starts the files' names, as in "bench-read". Throws UsageError if the folder cannot be written.
  Reporter(const std::string& name, const std::string& folder, bool json);

  // Writes the files, marked as partial, so that a run which is killed leaves what it had.
  void update(const Report& report, const ReportJson& results) const;
  // Prints the tables, or `results` alone as JSON, and writes the files and names them. With JSON, the notes
  // that are warnings go to standard error.
  void finish(const Report& report, const ReportJson& results, bool interrupted) const;

 private:
  void write(Report report, const ReportJson& results, bool partial) const;

  std::string stem_;  // the files' path without its ending, or empty
  std::string started_;
  bool json_;
};

}  // namespace headrace
