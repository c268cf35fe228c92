#pragma once

#include "headrace/cli/job.h"

namespace headrace {

Command translate_command(const JobRunner& runner);

}  // namespace headrace
