#pragma once

#include "headrace/measure/tune/findings_text.h"

namespace headrace {

// Updates the report's files while the search is running, and otherwise finishes it.
void report_findings(const Reporter& reporter, const Findings& findings, const TunePlan& plan,
                     const TuneContext& context);

}  // namespace headrace
