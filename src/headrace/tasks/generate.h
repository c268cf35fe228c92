#pragma once

#include <memory>
#include <optional>
#include <string>

#include "headrace/base/workers.h"
#include "headrace/engine/backend.h"
#include "headrace/tasks/media_access.h"
#include "headrace/tasks/task.h"

namespace headrace {

struct GenerateOptions {
  RequestOptions request;                    // a body's own settings win over these
  std::optional<std::string> system;         // and its own system message over this
  bool raw = false;                          // a row's text is continued as it stands
  std::optional<FrameChoice> frames;         // the model's usual ones if absent
  bool listens = false;                      // a row's media are recordings
  int most_media_rows = 1;                   // in flight
  MediaAccess access = {.any_local = true};  // to the media that bodies name
  TextStream stream;                         // given each reply as it comes, and then a line break
};

// Answers Row::text with Row::prompted. Its columns are text, reasoning, finish_reason, prompt and input_hash; a row
// with no text has only the last. Throws UsageError for options that the backend cannot honour. The backend and the
// workers outlive the task. Its total is rows_empty.
std::unique_ptr<Task> make_generate_task(Backend& backend, Workers& workers, const GenerateOptions& options);

}  // namespace headrace
