#pragma once

// The three ways to ask several questions about one input, which `bench fields` compares.

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "headrace/measure/report.h"
#include "headrace/measure/row_result.h"

namespace headrace {

enum class FieldMode : uint8_t { separate, serial, batched };

struct FieldSample {
  double seconds = 0;
  RowResult result;
};

struct FieldsResult {
  std::string input;
  int fields = 0;
  std::vector<std::array<FieldSample, 3>> repeats;  // each by FieldMode
  std::string error;
};

// Warms each mode once, and then times them in an order that changes with each repeat. If `run` throws, the whole
// repeats are kept.
void compare_modes(int repeats, const std::function<FieldSample(FieldMode)>& run, FieldsResult& result);

ReportJson fields_json(const std::vector<FieldsResult>& inputs);
std::vector<ReportBlock> describe_fields(const std::vector<FieldsResult>& inputs);

}  // namespace headrace
