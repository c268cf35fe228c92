#pragma once

#include <functional>
#include <memory>

#include "headrace/remote/server_backend.h"
#include "headrace/tasks/task.h"

namespace headrace {

// The same task, minding its server. If that is not started, the first row calls `start`, with something that throws
// Cancelled once the task is cancelled. If a launched server ends, the rows fail with its log's last lines. A row with
// no tokens gets -1 for both counts, which is written as null.
std::unique_ptr<Task> mind_server(std::unique_ptr<Task> task, const ServerBackend& server,
                                  std::function<void(const std::function<void()>& while_waiting)> start);

}  // namespace headrace
