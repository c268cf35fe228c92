#include "headrace/remote/server_translation.h"

#include "headrace/remote/server_answers.h"
#include "headrace/remote/server_chat.h"
#include "headrace/text/language_tags.h"
#include "headrace/text/reasoning.h"

namespace headrace {
namespace {

std::string name_in_english(const std::string& language, std::string_view flag) {
  const std::optional<std::string> tag = language_tag(language);
  if (!tag) throw UsageError("{} must be a language, such as de or German, not \"{}\".", flag, language);
  return language_name(*tag);
}

// Naming a language takes longer than all the rest of a request.
const std::string& instruction(const TranslationOptions& options) {
  thread_local TranslationOptions last;
  thread_local std::string words;
  if (words.empty() || last.from != options.from || last.to != options.to) {
    const std::string from = options.from.empty() ? "" : " from " + name_in_english(options.from, "--from");
    words = fmt::format("Translate the following text{} into {}. Reply with the translation alone.\n\n", from,
                        name_in_english(options.to, "--to"));
    last = options;
  }
  return words;
}

Future<Reply> without_reasoning(Future<Reply> pending) {
  Reply reply = co_await pending;
  reply.text = split_reasoning(reply.text).answer;
  co_return reply;
}

EndpointCall translation_call(const ServerLink& link, const TranslationOptions& options, std::string_view json) {
  JsonWriter body = link.body();
  body.key("q") += json;
  body.text("source", options.from.empty() ? "auto" : options.from);
  body.text("target", options.to);
  return {.route = "/translate", .body = body.finish()};
}

Future<Reply> translated(Future<EndpointAnswer> pending) { co_return read_translation((co_await pending).body); }

}  // namespace

void check_chat_translation(const RequestOptions& options) {
  if (options.translation.to.empty()) throw UsageError("a chat model needs --to, the language to translate into.");
  instruction(options.translation);
}

Future<Reply> post_chat_translation(const ServerLink& link, MediaSender& media, const Request& request) {
  return without_reasoning(
      post_chat(link, media,
                {.options = request.options,
                 .messages = {{.parts = {instruction(request.options.translation) + request.text}}},
                 .stop = request.stop}));
}

void check_translation(const ServerLink& link, const RequestOptions& options) {
  if (options.search.max_new_tokens || options.search.temperature > 0) {
    throw UsageError("/translate takes no --max-new-tokens or --temperature. headrace serve has a flag for the first.");
  }
  try {
    std::ignore = link.post_and_wait(translation_call(link, options.translation, "[]"));
  } catch (const Refused& refusal) {
    throw UsageError("the server cannot translate with this --from and --to ({})", refusal.what());
  }
}

Future<Reply> post_translation(const ServerLink& link, const Request& request) {
  EndpointCall call = translation_call(link, request.options.translation, json_string(request.text));
  call.stop = request.stop;
  return translated(link.client->post(std::move(call)));
}

}  // namespace headrace
