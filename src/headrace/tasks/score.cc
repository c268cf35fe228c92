#include "headrace/tasks/score.h"

#include <algorithm>
#include <atomic>
#include <cmath>

#include "headrace/base/ascii.h"
#include "headrace/remote/server_backend.h"
#include "headrace/tasks/answers.h"
#include "headrace/tasks/media_resolver.h"
#include "headrace/tasks/score_prompt.h"
#include "headrace/tasks/visual_opener.h"

namespace headrace {
namespace {

// What a row's requests gave.
struct Scored {
  std::vector<BranchScores> branches;
  int64_t prompt_tokens = 0;
  std::vector<double> frame_times;
  bool truncated = false;
  bool damaged = false;
  bool unknown_tokens = false;
};

std::vector<MessagePart> open_media(const ScoreState& state, VisualOpener& opener) {
  std::vector<MessagePart> parts;
  for (const auto& [media, key, may_be_video, sound] : state.media) {
    try {
      parts.push_back(sound ? opener.listen(media) : opener.open(media));
      if (is_video(parts.back()) && !may_be_video)
        throw RowError("{} is a video, so list it under videos.", media.name);
    } catch (const RowError& error) {
      if (key.empty()) throw;
      throw RowError("{}: {}", key, error.what());
    }
  }
  return parts;
}

BranchLogits logits_of(const BranchScores& scores, size_t outcomes) {
  BranchLogits branch{.input_tokens = scores.input_tokens};
  const size_t spellings = scores.logprobs.size() / outcomes;
  for (size_t at = 0; at < outcomes; ++at) {
    branch.logits.push_back(log_sum_exp(std::span(scores.logprobs).subspan(at * spellings, spellings)));
    if (!std::isfinite(branch.logits.back())) throw RowError("the model's scores are not finite numbers");
  }
  return branch;
}

void check_server(ServerKind server, const ScoreOptions& options, const ScorePrompt& prompt) {
  if (server == ServerKind::headrace) {
    const FrameChoice frames = options.frames.value_or(FrameChoice{.fps = 0, .max_frames = 0});
    if (frames.fps == 0 && frames.max_frames == 0 && frames.skip_similar == 0 && options.chat.tiles) return;
    throw UsageError("/v1/decide takes no choice of frames or tiles. Give those flags to headrace serve.");
  }
  if (options.method != ScoreMethod::letters) {
    throw UsageError(
        "--method {} needs the probability of whole answers, and this server tells only those of its likeliest next "
        "tokens. Give --method letters.",
        name_of(options.method));
  }
  for (const ScoredBranch& branch : prompt.branches) {
    if (trim(branch.answers[0]).size() == 1) continue;
    throw UsageError("this server can score up to 26 options, one for each letter, and a question has {}.",
                     branch.answers.size());
  }
}

std::string json_of(const Questions& questions) {
  Members members;
  for (const Question& question : questions) members.push_back(member_of(question));
  return spell_json(members);
}

class Score final : public Task {
 public:
  Score(Backend& backend, Workers& workers, ScoreOptions options)
      : backend_(backend),
        server_(as_server(backend)),
        workers_(workers),
        options_(std::move(options)),
        prompt_(score_prompt(options_.questions, options_.method)),
        request_{.kind = RequestKind::chat, .chat = options_.chat} {
    request_.chat.think = false;
    backend.check(request_);
    if (!backend.abilities().has_chat_format) {
      throw UsageError("this is a base model, with no chat template, so it takes no questions. Use an instruct model.");
    }
    if (server_ == nullptr) return;
    if (options_.separately || options_.chat.serial_branches) {
      throw UsageError("--separate and --serial are baselines for the built-in engine, and cannot go to a server.");
    }
    if (const std::optional<ServerKind> kind = server_->kind()) check_server(*kind, options_, prompt_);
    questions_json_ = json_of(options_.questions);
  }

  [[nodiscard]] Schema schema() const override {
    Schema columns;
    if (reads_text()) columns.push_back({"source", ColumnType::text});
    for (const Question& question : options_.questions) columns.push_back(column_of(question));
    if (options_.frames) columns.push_back({"frame_times", ColumnType::real_list});
    return columns;
  }

  Future<Record> run(Row row) override {
    co_await workers_.resume();
    const ScoreState state = state_of(row);
    const std::span<const ScoredBranch> branches = prompt_.branches;
    const size_t together = options_.separately ? 1 : branches.size();
    Scored scored;
    for (size_t first = 0; first < branches.size(); first += together) {
      scored = co_await ask(state, branches.subspan(first, together), std::move(scored));
    }
    co_return record_of(std::move(row), std::move(scored));
  }

  void cancel() override { stop_.request_stop(); }

  [[nodiscard]] std::vector<std::pair<std::string, Value>> totals() const override {
    return {{"branches", branches_.load()}, {"low_mass_branches", low_mass_branches_.load()}};
  }

 private:
  [[nodiscard]] bool reads_text() const { return !options_.frames && !options_.state; }

  [[nodiscard]] ScoreState state_of(Row& row) const {
    if (options_.state) return *options_.state;
    if (options_.frames) return {.media = {{.media = std::move(row.media), .sound = options_.listens}}};
    if (!row.text || trim(*row.text).empty()) throw RowError("its text is empty, so there is nothing to ask about");
    return {.text = *row.text};
  }

  // The request, and so its stills, last only until the backend has read them.
  Future<Reply> submit(const ScoreState& state, std::span<const ScoredBranch> branches, Scored& scored) {
    if (stop_.stop_requested()) throw Cancelled();
    VisualOpener opener(options_.frames.value_or(FrameChoice()), stop_.get_token());
    Message message{.parts = open_media(state, opener)};
    const std::string_view text = trim(state.text);
    // Our own server words the questions itself.
    const bool decides = server_ != nullptr && server_->kind() == ServerKind::headrace;
    std::string words =
        decides ? std::string(text) : fmt::format("{}{}{}", text, text.empty() ? "" : "\n\n", prompt_.schema);
    if (!words.empty()) message.parts.emplace_back(std::move(words));
    const Request request = {.options = request_,
                             .messages = {std::move(message)},
                             .branches = {branches.begin(), branches.end()},
                             .stop = stop_.get_token()};
    Future<Reply> reply =
        decides ? server_->decide(request, questions_json_, name_of(options_.method)) : backend_.submit(request);
    scored.frame_times.clear();
    for (const auto& video : opener.videos()) {
      scored.frame_times.insert(scored.frame_times.end(), video->times().begin(), video->times().end());
    }
    scored.damaged |= opener.damaged();
    return reply;
  }

  Future<Scored> ask(const ScoreState& state, std::span<const ScoredBranch> branches, Scored scored) {
    const Reply reply = co_await submit(state, branches, scored);
    co_await workers_.resume();
    scored.branches.insert(scored.branches.end(), reply.scores.begin(), reply.scores.end());
    scored.prompt_tokens += reply.prompt_tokens;
    scored.truncated |= reply.truncated;
    scored.unknown_tokens |= reply.unknown_tokens;
    co_return scored;
  }

  Record record_of(Row row, Scored scored) {
    Record record{.id = std::move(row.id), .prompt_tokens = scored.prompt_tokens};
    if (reads_text()) record.values.emplace_back(std::move(*row.text));
    size_t next = 0;
    for (const Question& question : options_.questions) {
      std::vector<BranchLogits> branches(question.branches());
      for (BranchLogits& branch : branches) {
        branch = logits_of(scored.branches.at(next++), question.outcomes().size());
        ++branches_;
        if (branch.mass() < kLowMass) ++low_mass_branches_;
      }
      const auto fitted = options_.temperatures.find(question.name);
      const double temperature = fitted == options_.temperatures.end() ? 1 : fitted->second;
      record.values.emplace_back(answer_of(question, branches, temperature));
    }
    if (options_.frames) record.values.emplace_back();
    if (!scored.frame_times.empty()) record.values.back() = std::move(scored.frame_times);
    if (scored.truncated) record.flags.emplace_back("truncated");
    if (scored.damaged) record.flags.emplace_back("damaged_input");
    if (scored.unknown_tokens) record.flags.emplace_back("unknown_tokens");
    return record;
  }

  Backend& backend_;
  ServerBackend* server_;
  Workers& workers_;
  ScoreOptions options_;
  ScorePrompt prompt_;
  std::string questions_json_;  // for a server
  RequestOptions request_;
  std::stop_source stop_;

  std::atomic<int64_t> branches_ = 0;
  std::atomic<int64_t> low_mass_branches_ = 0;
};

}  // namespace

ScoreState resolve_state(ScoreRequest& request, const MediaAccess& access) {
  ScoreState state{.text = std::move(request.text)};
  MediaResolver resolver(access);
  for (auto& [key, url, video, sound] : request.media) {
    try {
      state.media.push_back(
          {.media = resolver.resolve(std::exchange(url, {})), .key = key, .may_be_video = video, .sound = sound});
    } catch (const RowError& error) {
      throw RowError("{}: {}", key, error.what());
    }
  }
  return state;
}

std::unique_ptr<Task> make_score_task(Backend& backend, Workers& workers, ScoreOptions options) {
  return std::make_unique<Score>(backend, workers, std::move(options));
}

void check_column_names(const Questions& questions, bool rows_of_text) {
  const char* own = rows_of_text ? "source" : "frame_times";
  for (const Question& question : questions) {
    for (const char* column : {"id", "error", "flags", "prompt_tokens", "completion_tokens", own}) {
      if (ascii_lower(question.name) != column) continue;
      throw UsageError("the question \"{}\" has the name of a column that every row has. Rename it.", question.name);
    }
  }
}

Members reply_of(const Record& record, const Questions& questions) {
  Members answers;
  for (const Value& value : record.values) {
    if (std::holds_alternative<Members>(value)) answers.push_back({questions.at(answers.size()).name, value});
  }
  Members reply = {{"answers", std::move(answers)}};
  if (const Value& last = record.values.back(); std::holds_alternative<std::vector<double>>(last)) {
    reply.push_back({"frame_times", last});
  }
  reply.push_back({"flags", record.flags});
  reply.push_back({"usage", Members{{"prompt_tokens", record.prompt_tokens},
                                    {"completion_tokens", record.completion_tokens},
                                    {"total_tokens", record.prompt_tokens + record.completion_tokens}}});
  return reply;
}

}  // namespace headrace
