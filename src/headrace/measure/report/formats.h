#pragma once

// The ways to show a report. Whatever its strings hold, they stay text.

#include <string>

#include "headrace/measure/report.h"

namespace headrace {

// Only the notes and tables.
std::string terminal_text(const Report& report);
// All but the charts, whose figures are in the tables.
std::string markdown_text(const Report& report);
// Needs no other file, and has no script.
std::string html_page(const Report& report);

// Whether every cell of the column starts with a digit or is empty, so that it is best set to the right.
bool holds_numbers(const ReportTable& table, size_t column);

}  // namespace headrace
