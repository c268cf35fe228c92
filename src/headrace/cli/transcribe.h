#pragma once

#include "headrace/cli/job.h"

namespace headrace {

Command transcribe_command(const JobRunner& runner);

}  // namespace headrace
