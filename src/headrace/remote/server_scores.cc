#include "headrace/remote/server_scores.h"

#include <algorithm>
#include <cmath>

#include "headrace/base/ascii.h"
#include "headrace/remote/media_parts.h"
#include "headrace/remote/server_answers.h"
#include "headrace/remote/server_chat.h"

namespace headrace {
namespace {

// By how much the letters that a server left out may change a probability, with no flag.
constexpr double kHarmlessShare = 0.001;
// llama.cpp alone sets no limit.
constexpr int kLlamaTopLogprobs = 200;

struct Shown {
  std::string media;  // parts
  std::string text;
  SentMedia sent;
  bool reuse = true;
};

std::string question_body(const ServerLink& link, const Shown& shown, const ScoredBranch& branch) {
  JsonWriter body = link.body();
  std::string& out = body.key("messages") += R"([{"role":"user","content":)";
  if (shown.media.empty()) {
    append_quoted(out, shown.text + branch.question);
  } else {
    std::string question;
    add_text_part(question, shown.text + branch.question);
    out.append("[").append(shown.media).append(",").append(question).append("]");
  }
  out += "}]";
  const bool llama = link.kind == ServerKind::llama_cpp;
  body.add("max_tokens", 1);
  // llama.cpp reports the model's own probabilities whatever it samples. Others may report them after the temperature.
  body.add("temperature", llama ? 0 : 1);
  body.add("top_p", 1);
  body.add("logprobs", true);
  body.add("top_logprobs", llama ? kLlamaTopLogprobs : kMostTopLogprobs);
  if (link.kind != ServerKind::other) body.json("chat_template_kwargs", R"({"enable_thinking":false})");
  if (llama && !shown.reuse) body.add("cache_prompt", false);
  if (shown.sent.more) body.json(shown.sent.more->name, shown.sent.more->json);
  return body.finish();
}

void add_scores(const NextTokens& next, const ScoredBranch& branch, Reply& reply) {
  if (next.likeliest.size() < 2) {
    throw UsageError("the server gives no top_logprobs, from which score reads its answers. Use another server.");
  }
  const double least = std::ranges::min(next.likeliest, {}, &TokenLogprob::logprob).logprob;
  BranchScores& scores = reply.scores.emplace_back(BranchScores{.input_tokens = next.prompt_tokens});
  double found = 0;
  double missing = 0;
  for (const std::string& answer : branch.answers) {
    double probability = 0;
    for (const TokenLogprob& token : next.likeliest) {
      if (trim(token.bytes, " ") == trim(answer)) probability += std::exp(token.logprob);
    }
    scores.logprobs.push_back(probability > 0 ? std::log(probability) : least);
    found += probability;
    if (probability == 0) missing += std::exp(least);
  }
  if (found == 0) {
    throw RowError("no option's letter is among the {} likeliest tokens: the model does not answer as it is asked to",
                   next.likeliest.size());
  }
  reply.truncated |= missing > kHarmlessShare * found;
  reply.prompt_tokens += next.prompt_tokens;
}

// In turn, so that all but the first find the media in the server's cache, and one copy of it is in flight.
Future<Reply> ask_in_turn(const ServerLink& link, Shown shown, std::vector<ScoredBranch> branches,
                          std::stop_token stop) {
  Reply reply;
  for (const ScoredBranch& branch : branches) {
    Future<EndpointAnswer> pending = post_with_media(
        link, {.route = "/chat/completions", .body = question_body(link, shown, branch), .stop = stop}, shown.sent);
    add_scores(read_next_tokens((co_await pending).body), branch, reply);
  }
  co_return reply;
}

Future<Reply> decided(Future<EndpointAnswer> pending) { co_return read_decision((co_await pending).body); }

}  // namespace

Future<Reply> post_lettered(const ServerLink& link, MediaSender& media, const Request& request) {
  Shown shown{.reuse = request.options.chat.reuse};
  for (const MessagePart& part : request.messages.at(0).parts) {
    if (const auto* text = std::get_if<std::string>(&part)) {
      shown.text += *text;
    } else {
      media.add(shown.media, part, request, shown.sent);
    }
  }
  return ask_in_turn(link, std::move(shown), request.branches, request.stop);
}

Future<Reply> post_decision(const ServerLink& link, MediaSender& media, const Request& request,
                            std::string_view questions, std::string_view method) {
  JsonWriter state;
  std::string images;
  std::string videos;
  std::string sounds;
  SentMedia sent;
  for (const MessagePart& part : request.messages.at(0).parts) {
    if (const auto* text = std::get_if<std::string>(&part)) {
      state.text("text", *text);
      continue;
    }
    std::string& seen = std::holds_alternative<std::shared_ptr<Frames>>(part) ? videos : images;
    std::string& urls = std::holds_alternative<std::shared_ptr<const Sound>>(part) ? sounds : seen;
    urls.append(urls.empty() ? "\"" : ",\"").append(media.whole_url(part, request, sent)).append("\"");
  }
  state.key("images").append("[").append(images).append("]");
  state.key("videos").append("[").append(videos).append("]");
  state.key("audio").append("[").append(sounds).append("]");
  JsonWriter body = link.body();
  body.key("questions") += questions;
  body.text("method", method);
  body.key("state") += state.finish();
  return decided(post_with_media(link, {.route = "/decide", .body = body.finish(), .stop = request.stop}, sent));
}

}  // namespace headrace
