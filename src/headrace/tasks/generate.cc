#include "headrace/tasks/generate.h"

#include <algorithm>
#include <atomic>

#include "headrace/base/error.h"
#include "headrace/base/hash.h"
#include "headrace/remote/media_parts.h"
#include "headrace/remote/server_backend.h"
#include "headrace/tasks/openai_chat.h"
#include "headrace/tasks/places.h"
#include "headrace/text/reasoning.h"

namespace headrace {
namespace {

class Generate final : public Task {
 public:
  Generate(Backend& backend, Workers& workers, const GenerateOptions& options)
      : backend_(backend),
        server_(as_server(backend)),
        workers_(workers),
        options_(options),
        abilities_(backend.abilities()),
        places_(options.most_media_rows) {
    options_.request.kind = RequestKind::chat;
    backend.check(options_.request);
    if (!options.raw && !abilities_.has_chat_format) {
      throw UsageError(
          "this is a base model, with no chat template. Give --raw to have it continue the prompt, or choose an "
          "instruct model.");
    }
    if (options.raw && server_ != nullptr && server_->kind() == ServerKind::headrace) {
      throw UsageError("--raw needs /v1/completions, which headrace serve lacks. Run the job without a server.");
    }
    if (options.frames) abilities_.frames = options.frames;
  }

  [[nodiscard]] Schema schema() const override {
    return {{"text"}, {"reasoning"}, {"finish_reason"}, {"prompt"}, {"input_hash"}};
  }

  Future<Record> run(Row row) override {
    // For a server, a plain prompt is less work than moving to another thread.
    const bool light = server_ != nullptr && !row.prompted.body_folder && row.prompted.media.empty();
    if (!light) co_await workers_.resume();
    if (stop_.stop_requested()) throw Cancelled();
    if (!row.text) {
      ++rows_empty_;
      co_return Record{.id = std::move(row.id), .values = {Value(), Value(), Value(), Value(), row.prompted.hash}};
    }
    if (server_ != nullptr && row.prompted.body_folder) {
      const Reply reply = co_await pass_on(row);
      co_return record_of(std::move(row), reply, false);
    }
    ChatCall call = row.prompted.body_folder ? call_of_body(row) : call_of_prompt(row);
    Places::Place place;
    if (!call.media.empty() || !row.prompted.media.empty()) {
      place = co_await places_.take();
      co_await workers_.resume();
      if (stop_.stop_requested()) throw Cancelled();
    }
    bool damaged = false;
    Future<Reply> pending = submit(std::move(call), row, damaged);
    const Reply reply = co_await pending;
    if (!light) co_await workers_.resume();
    if (options_.stream) options_.stream("\n", {});
    co_return record_of(std::move(row), reply, damaged);
  }

  void cancel() override { stop_.request_stop(); }

  [[nodiscard]] std::vector<std::pair<std::string, Value>> totals() const override {
    return {{"rows_empty", rows_empty_.load()}};
  }

 private:
  [[nodiscard]] RequestOptions options_for(const Row& row) const {
    RequestOptions options = options_.request;
    options.search.seed = mix(options.search.seed, row.id);
    return options;
  }

  [[nodiscard]] ChatCall call_of_prompt(const Row& row) const {
    ChatCall call{.request = {.options = options_for(row)}};
    if (options_.raw) {
      call.request.text = *row.text;
    } else {
      call.request.messages.push_back({.parts = {*row.text}});
    }
    return call;
  }

  [[nodiscard]] ChatCall call_of_body(const Row& row) const {
    ChatCall call = read_chat_body(*row.text, options_for(row));
    if (call.choices > 1) throw RowError("n must be 1, since a line has one result. Repeat it under other custom_ids.");
    if (call.request.options.chat.logprobs)
      throw RowError("logprobs are not kept by generate. headrace serve gives them.");
    check_chat_call(call, abilities_);
    try {
      backend_.check(call.request.options);
    } catch (const UsageError& error) {
      throw RowError("{}", error.what());
    }
    return call;
  }

  // The server reads the body, and its URLs too. Only a plain path would mean nothing to it.
  Future<Reply> pass_on(const Row& row) {
    if (options_.frames) {
      throw UsageError(
          "a batch file's bodies go to a server as they are, so the flags for frames and tiles cannot apply.");
    }
    Request defaults{.options = options_for(row), .stop = stop_.get_token()};
    if (options_.system) defaults.messages.push_back({.role = Role::system, .parts = {*options_.system}});
    return server_->submit_body(*row.text, defaults, [&](std::string& url) {
      if (url.starts_with("data:") || url.find("://") != std::string::npos) return;
      url = data_url(resolve_media(url, {.any_local = true, .relative_to = *row.prompted.body_folder}));
    });
  }

  // The files are closed, and the full-size pictures gone, by the time that this returns.
  Future<Reply> submit(ChatCall&& given, const Row& row, bool& damaged) {
    ChatCall call = std::move(given);
    std::vector<Message>& messages = call.request.messages;
    VisualOpener opener(call.frames(abilities_), stop_.get_token());
    if (row.prompted.body_folder) {
      MediaAccess access = options_.access;
      access.relative_to = *row.prompted.body_folder;
      access.stop = stop_.get_token();
      resolve_chat_media(call, access);
      open_chat_media(call, opener);
    }
    for (const Media& media : row.prompted.media) {
      std::vector<MessagePart>& parts = messages.back().parts;
      parts.insert(parts.end() - 1, options_.listens ? opener.listen(media) : opener.open(media));
    }
    if (options_.system && std::ranges::find(messages, Role::system, &Message::role) == messages.end()) {
      messages.insert(messages.begin(), {.role = Role::system, .parts = {*options_.system}});
    }
    call.request.stream = options_.stream;
    call.request.stop = stop_.get_token();
    Future<Reply> pending = backend_.submit(call.request);
    damaged = opener.damaged();
    return pending;
  }

  [[nodiscard]] Record record_of(Row row, const Reply& reply, bool damaged) const {
    Reasoned split = options_.raw ? Reasoned{.answer = reply.text} : split_reasoning(reply.text);
    Record record{
        .id = std::move(row.id),
        .prompt_tokens = reply.prompt_tokens,
        .completion_tokens = reply.completion_tokens,
        .values = {std::move(split.answer), split.reasoning ? Value(std::move(*split.reasoning)) : Value(),
                   std::string(reply.truncated || reply.looping ? "length" : "stop"),
                   row.prompted.body_folder ? Value() : Value(std::move(*row.text)), std::move(row.prompted.hash)}};
    if (reply.truncated) record.flags.emplace_back("truncated");
    if (reply.looping) record.flags.emplace_back("looping");
    if (reply.unknown_tokens) record.flags.emplace_back("unknown_tokens");
    if (damaged) record.flags.emplace_back("damaged_input");
    return record;
  }

  Backend& backend_;
  ServerBackend* server_;
  Workers& workers_;
  GenerateOptions options_;
  Abilities abilities_;
  Places places_;
  std::stop_source stop_;
  std::atomic<int64_t> rows_empty_ = 0;
};

}  // namespace

std::unique_ptr<Task> make_generate_task(Backend& backend, Workers& workers, const GenerateOptions& options) {
  return std::make_unique<Generate>(backend, workers, options);
}

}  // namespace headrace
