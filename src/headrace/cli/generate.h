#pragma once

#include "headrace/cli/job.h"

namespace headrace {

Command generate_command(const JobRunner& runner);

}  // namespace headrace
