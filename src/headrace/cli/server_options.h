#pragma once

#include "headrace/cli/job.h"
#include "headrace/remote/server_backend.h"

namespace headrace {

// What a job's flags, its inputs and the environment come to.
ServerOptions server_options(const JobOptions& options, const JobPlan& plan);

}  // namespace headrace
