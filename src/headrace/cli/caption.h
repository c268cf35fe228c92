#pragma once

#include "headrace/cli/job.h"

namespace headrace {

Command caption_command(const JobRunner& runner);

}  // namespace headrace
