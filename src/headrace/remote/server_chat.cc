#include "headrace/remote/server_chat.h"

#include <array>

#include "headrace/models/marlin.h"
#include "headrace/remote/server_answers.h"

namespace headrace {
namespace {

constexpr const char* kChatRoute = "/chat/completions";

// `given` are the members of a user's body, which the writer lets win.
void add_options(const RequestOptions& options, ServerKind server, const JsonMembers& given, JsonWriter& body) {
  const SearchOptions& search = options.search;
  const ChatOptions& chat = options.chat;
  const auto has = [&](std::string_view name) { return find_member(given, name) != nullptr; };
  const bool llama = server == ServerKind::llama_cpp;
  if (search.max_new_tokens && !has("max_completion_tokens")) body.add("max_tokens", *search.max_new_tokens);
  // Those two would be lost on a greedy search.
  if (search.temperature > 0 || (!has("top_p") && !has("top_k"))) body.add("temperature", search.temperature);
  if (search.temperature > 0 || has("temperature") || has("top_p") || has("top_k")) {
    constexpr uint64_t kSeedBits = 0x7fff'ffff;  // that every server takes
    body.add("seed", server == ServerKind::headrace ? search.seed : search.seed & kSeedBits);
  }
  if (chat.top_k > 0) body.add("top_k", chat.top_k);
  if (chat.top_p < 1) body.add("top_p", chat.top_p);
  if (chat.repetition_penalty) body.add(llama ? "repeat_penalty" : "repetition_penalty", *chat.repetition_penalty);
  if (chat.frequency_penalty != 0) body.add("frequency_penalty", chat.frequency_penalty);
  if (chat.presence_penalty != 0) body.add("presence_penalty", chat.presence_penalty);
  if (!chat.stop.empty()) {
    std::string stops;
    for (const std::string& stop : chat.stop) append_quoted(stops += stops.empty() ? '[' : ',', stop);
    body.json("stop", stops + ']');
  }
  if (chat.ignore_end) body.add("ignore_eos", true);
  if (chat.think) body.json("chat_template_kwargs", fmt::format(R"({{"enable_thinking":{}}})", *chat.think));
  if (!chat.reuse && (llama || server == ServerKind::headrace)) body.add("cache_prompt", false);
}

void append_message(const Message& message, const Request& request, MediaSender* media, SentMedia& sent,
                    std::string& out) {
  constexpr std::array kRoles = {"system", "user", "assistant"};
  out.append(R"({"role":")").append(kRoles[static_cast<int>(message.role)]).append(R"(","content":)");
  if (const auto* text = message.parts.size() == 1 ? std::get_if<std::string>(message.parts.data()) : nullptr) {
    append_quoted(out, *text);
  } else {
    std::string parts;
    for (const MessagePart& part : message.parts) media->add(parts, part, request, sent);
    out.reserve(out.size() + parts.size() + 1024);  // so that the keys which follow do not double it
    out.append("[").append(parts).append("]");
  }
  out += '}';
}

// Marlin-2B starts an answer with <think>, and need not close it.
Future<Reply> completed(Future<EndpointAnswer> pending, TextStream stream, bool from_marlin) {
  constexpr std::string_view kOpen = "<think>";
  Reply reply = read_completion((co_await pending).body);
  if (from_marlin && reply.text.starts_with(kOpen) && reply.text.find("</think>") == std::string::npos) {
    reply.text.erase(0, reply.text.find_first_not_of(" \n", kOpen.size()));
  }
  if (stream) stream(reply.text, {});
  co_return reply;
}

Future<EndpointAnswer> unless_files_are_barred(Future<EndpointAnswer> pending) {
  try {
    co_return co_await pending;
  } catch (const Refused& refusal) {
    stop_if_files_are_barred(refusal);
    throw;
  }
}

JsonMembers checked_body(std::string_view json, const ChangeUrl& change_url) {
  JsonMembers given;
  bool parsed = false;
  try {
    given = members_of_json(json, [&](std::string& url) {
      parsed = true;
      change_url(url);
    });
  } catch (const RowError& error) {
    throw RowError("{}{}", parsed ? "" : "the body ", error.what());
  }
  std::erase_if(given, [](const JsonMember& member) {
    return member.json == "null" || member.name == "model" || member.name == "stream" ||
           member.name == "stream_options";
  });
  if (const JsonMember* choices = find_member(given, "n"); choices != nullptr && choices->json != "1") {
    throw RowError("n must be 1, since a line has one result. Repeat it under other custom_ids.");
  }
  if (const JsonMember* logprobs = find_member(given, "logprobs"); logprobs != nullptr && logprobs->json != "false") {
    throw RowError("logprobs are not kept by generate. Python's pump can keep them.");
  }
  return given;
}

}  // namespace

Future<EndpointAnswer> post_with_media(const ServerLink& link, EndpointCall call, const SentMedia& sent) {
  Future<EndpointAnswer> pending = link.client->post(std::move(call));
  return sent.files ? unless_files_are_barred(std::move(pending)) : pending;
}

Future<Reply> post_chat(const ServerLink& link, MediaSender& media, const Request& request) {
  const bool raw = request.messages.empty();
  JsonWriter body = link.body();
  SentMedia sent;
  if (raw) {
    append_quoted(body.key("prompt"), request.text);
  } else {
    std::string& out = body.key("messages");
    for (char gap = '['; const Message& message : request.messages) {
      append_message(message, request, &media, sent, out += std::exchange(gap, ','));
    }
    out += ']';
  }
  add_options(request.options, link.kind, {}, body);
  if (sent.more) body.json(sent.more->name, sent.more->json);
  EndpointCall call{.route = raw ? "/completions" : kChatRoute, .body = body.finish(), .stop = request.stop};
  return completed(post_with_media(link, std::move(call), sent), request.stream, !raw && names_marlin(link.model));
}

Future<Reply> post_chat_body(const ServerLink& link, std::string_view json, const Request& defaults,
                             const ChangeUrl& change_url) {
  JsonMembers given = checked_body(json, change_url);
  const auto messages = std::ranges::find(given, "messages", &JsonMember::name);
  if (messages == given.end() || !messages->json.starts_with("[{")) {
    throw RowError("messages must be a list of one or more messages.");
  }
  // Within a text, these quotes would be escaped.
  const auto has = [&](std::string_view role) { return messages->json.find(role) != std::string::npos; };
  if (!defaults.messages.empty() && !has(R"("role":"system")") && !has(R"("role":"developer")")) {
    std::string system;
    SentMedia none;
    append_message(defaults.messages[0], defaults, nullptr, none, system);
    messages->json.insert(1, system + ',');
  }
  for (const JsonMember& member : link.extra) {
    if (find_member(given, member.name) == nullptr) given.push_back(member);
  }
  JsonWriter body(given);
  body.text("model", link.model);
  add_options(defaults.options, link.kind, given, body);
  return completed(link.client->post({.route = kChatRoute, .body = body.finish(), .stop = defaults.stop}),
                   defaults.stream, names_marlin(link.model));
}

}  // namespace headrace
