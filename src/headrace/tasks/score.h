#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "headrace/base/workers.h"
#include "headrace/engine/backend.h"
#include "headrace/tasks/media_access.h"
#include "headrace/tasks/questions.h"
#include "headrace/tasks/task.h"

namespace headrace {

// An answer with less of the vocabulary's probability than this was hardly what the model meant to say.
inline constexpr double kLowMass = 0.1;

struct StateMedia {
  Media media;
  std::string key;  // for messages; may be empty
  bool may_be_video = true;
  bool sound = false;  // it is only listened to
};

// What the questions are about.
struct ScoreState {
  std::string text;
  std::vector<StateMedia> media;
};

// Takes the request's text and URLs. Throws RowError, naming the key, for one that may not or cannot be read.
ScoreState resolve_state(ScoreRequest& request, const MediaAccess& access);

struct ScoreOptions {
  Questions questions;
  ScoreMethod method = kDefaultScoreMethod;
  std::map<std::string, double> temperatures;  // by question; 1 for any other

  std::optional<FrameChoice> frames;  // with it a row's media is read, and without it its text
  bool listens = false;               // that media is a recording
  std::optional<ScoreState> state;    // in place of what the row holds
  ChatOptions chat;
  bool separately = false;  // each branch in a request of its own, on the same prefix, as a baseline
};

// Its columns are `source` for rows of text, a struct for each question, and `frame_times` if there are `frames`.
// Throws UsageError if the backend cannot score. The backend and the workers outlive the task.
// Its totals are branches and low_mass_branches.
std::unique_ptr<Task> make_score_task(Backend& backend, Workers& workers, ScoreOptions options);

// Throws UsageError for a question with the name of another column.
void check_column_names(const Questions& questions, bool rows_of_text);

// A record of that task as a request is answered: `answers`, `frame_times` if it had a video, `flags` and `usage`.
Members reply_of(const Record& record, const Questions& questions);

}  // namespace headrace
