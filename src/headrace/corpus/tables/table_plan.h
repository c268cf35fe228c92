#pragma once

#include <optional>
#include <string>
#include <vector>

#include "headrace/corpus/tables/text_source.h"
#include "headrace/corpus/tables/text_table.h"

namespace headrace {

// How a table's rows become prompts.
struct PromptColumns {
  std::optional<PromptTemplate> text;  // absent for an OpenAI batch file
  std::vector<size_t> gaps;            // the column for each of its gaps
  std::vector<size_t> media;
};

// A table that a run will read, checked before any work.
struct PlannedTable {
  std::string name;  // for messages and the ids of places; no other file of the run has it
  std::string path;  // empty unless it is a plain file or a URL
  TextTable table;
  size_t text_column = 0;
  std::optional<size_t> id_column;
  std::optional<PromptColumns> prompt;  // in place of the text column
};

// Throws as open_text_source does.
std::vector<PlannedTable> plan_tables(const std::vector<std::string>& inputs, const std::string& id_column,
                                      const TextOptions& options);

}  // namespace headrace
