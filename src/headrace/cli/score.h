#pragma once

#include <string>
#include <string_view>

#include "headrace/cli/job.h"

namespace headrace {

Command score_command(const JobRunner& runner);
Command calibrate_command();

// The job record has each question's JSON as a setting of its own, so that a refused resume names the one that changed.
// The setting "questions" lists their names.
inline std::string question_setting(std::string_view name) { return "question " + std::string(name); }

}  // namespace headrace
