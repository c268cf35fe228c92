#pragma once

#include <span>
#include <string>

#include "headrace/corpus/source.h"
#include "headrace/corpus/tables/table_plan.h"

namespace headrace {

struct PromptRow {
  Row row;                // with no id yet
  std::string origin;     // the files that it names, since equal cells of tables in two folders name different ones
  bool relative = false;  // whether any of them is found from the table's folder
};

// Fills in the table's prompt, or takes a batch file's request. The row has no text if there is nothing to ask about.
// Throws RowError with the reason alone.
PromptRow read_prompt_row(const PlannedTable& planned, const TableRow& found, std::span<const std::string> media_from);

}  // namespace headrace
