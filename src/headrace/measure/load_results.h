#pragma once

// What `bench load` finds.

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "headrace/measure/clients.h"
#include "headrace/measure/report.h"
#include "headrace/measure/row_result.h"

namespace headrace {

struct Throughput {
  int items = 0;
  int errors = 0;
  int requests = 0;
  double seconds = 0;
  double items_per_second = 0;  // of those that succeeded
  double p50_ms = 0;
  double p95_ms = 0;
  double most_ms = 0;
  std::string first_error;
};

// A request in which every row failed is left out of the latencies. At least one row must have succeeded.
Throughput throughput_of(const std::vector<Client>& clients, double seconds, const std::vector<double>& request_seconds,
                         const std::vector<RowResult>& results);

struct Agreement {
  int total = 0;
  int truncated = 0;
  int reference_truncated = 0;
  std::vector<ChangedOutput> changes;

  [[nodiscard]] int same() const { return total - static_cast<int>(changes.size()); }
};

// Of the first inputs, as many as there are results, but for those that fail in both runs.
Agreement agreement_of(const std::vector<RowInput>& inputs, const std::vector<RowResult>& candidate,
                       const std::vector<RowResult>& reference);

// What is absent was not reached, for the reason in `error`.
struct VariantResult {
  std::string name;
  std::string description;
  ReportJson overrides = ReportJson::object();
  ReportJson reference_overrides = ReportJson::object();
  ReportJson settings = ReportJson::object();  // as really used
  bool remote = false;
  int input_rows = 0;
  std::optional<Throughput> bulk;
  std::optional<Throughput> online;
  std::optional<Agreement> quality;
  std::string error;
};

struct ScenarioResult {
  std::string name;
  std::string description;
  ReportJson overrides = ReportJson::object();
  std::vector<VariantResult> variants;
};

ReportJson load_json(const std::vector<ScenarioResult>& scenarios);
// Adds to the report's facts and blocks.
void describe_load(const std::vector<ScenarioResult>& scenarios, Report& report);

}  // namespace headrace
