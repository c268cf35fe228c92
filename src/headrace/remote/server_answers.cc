#include "headrace/remote/server_answers.h"

#include <simdjson.h>

#include <algorithm>
#include <cmath>
#include <limits>

namespace headrace {
namespace {

using Json = simdjson::simdjson_result<simdjson::dom::element>;

constexpr double kNotGiven = std::numeric_limits<double>::quiet_NaN();

// Valid until this thread's next call.
Json parse(const std::string& json) {
  thread_local simdjson::dom::parser parser;
  return parser.parse(json);
}

template <class T>
T value_or(const Json& json, T absent) {
  T value;
  return json.get(value) == simdjson::SUCCESS ? value : absent;
}

std::string_view text_of(const Json& json) { return value_or(json, std::string_view()); }

int count_of(const Json& json) { return static_cast<int>(std::clamp(value_or(json, 0.0), 0.0, 1e9)); }

// None if it is no list.
std::vector<Json> items_of(const Json& json) {
  std::vector<Json> items;
  if (simdjson::dom::array list; json.get(list) == simdjson::SUCCESS) {
    for (simdjson::dom::element item : list) items.emplace_back(simdjson::dom::element(item));
  }
  return items;
}

[[noreturn]] void throw_lacks(std::string_view what) { throw RowError("the server's answer has no {}", what); }

// With the flags that our own server adds.
Reply reply_with_usage(const Json& root) {
  const Json usage = root["usage"];
  Reply reply{.prompt_tokens = count_of(usage["prompt_tokens"]),
              .completion_tokens = count_of(usage["completion_tokens"]),
              .reused_tokens = count_of(usage["prompt_tokens_details"]["cached_tokens"])};
  for (const Json& flag : items_of(root["flags"])) {
    reply.truncated |= text_of(flag) == "truncated";
    reply.looping |= text_of(flag) == "looping";
    reply.unknown_tokens |= text_of(flag) == "unknown_tokens";
  }
  return reply;
}

std::string text_of_message(const Json& message) {
  if (!message.is_object()) throw_lacks("choices[0].message");
  if (!items_of(message["tool_calls"]).empty()) throw RowError("the reply calls a tool, and only text is kept");
  std::string_view reasoning = text_of(message["reasoning"]);
  if (reasoning.empty()) reasoning = text_of(message["reasoning_content"]);
  std::string content(text_of(message["content"]));
  for (const Json& part : items_of(message["content"])) content += text_of(part["text"]);
  if (const std::string_view refusal = text_of(message["refusal"]); content.empty() && !refusal.empty()) {
    throw RowError("the model refused: {}", refusal);
  }
  if (reasoning.empty() || content.starts_with("<think>")) return content;
  return fmt::format("<think>{}</think>{}", reasoning, content);
}

std::vector<Utterance> utterances_of(const Json& list, const char* key) {
  std::vector<Utterance> utterances;
  for (const Json& item : items_of(list)) {
    utterances.push_back(
        {value_or(item["start"], kNotGiven), value_or(item["end"], kNotGiven), std::string(text_of(item[key]))});
    if (std::isnan(utterances.back().start + utterances.back().end)) throw_lacks("start or end for a piece of text");
  }
  return utterances;
}

BranchScores scores_of(const Json& diagnostics) {
  simdjson::dom::object logits;
  if (diagnostics["logits"].get(logits) != simdjson::SUCCESS) throw_lacks("logits");
  BranchScores scores{.input_tokens = count_of(diagnostics["input_tokens"])};
  for (const auto [name, logit] : logits) {
    scores.logprobs.push_back(value_or(Json(simdjson::dom::element(logit)), kNotGiven));
  }
  return scores;
}

}  // namespace

std::vector<ListedModel> read_models(const std::string& json) {
  std::vector<ListedModel> models;
  for (const Json& item : items_of(parse(json)["data"])) {
    ListedModel model{.name = std::string(text_of(item["id"]))};
    const std::string_view owner = text_of(item["owned_by"]);
    if (owner == "vllm") model.server = ServerKind::vllm;
    if (owner == "sglang") model.server = ServerKind::sglang;
    if (owner == "llamacpp") model.server = ServerKind::llama_cpp;
    if (owner == "headrace") {
      model.server = ServerKind::headrace;
      for (const RequestKind kind : {RequestKind::speech, RequestKind::translation, RequestKind::chat}) {
        if (text_of(item["kind"]) == name_of(kind)) model.kind = kind;
      }
      model.blind = true;
      for (const auto& modality : items_of(item["input_modalities"])) {
        model.blind &= text_of(modality) != "image";
        model.hears |= text_of(modality) == "audio";
      }
      model.by_sentence = text_of(item["reads"]) != "whole texts";
    }
    if (!model.name.empty()) models.push_back(std::move(model));
  }
  return models;
}

Reply read_completion(const std::string& json) {
  const Json root = parse(json);
  const Json choice = root["choices"].at(0);
  const std::string_view ending = text_of(choice["finish_reason"]);
  if (ending == "content_filter" || ending == "abort" || ending == "error") {
    throw RowError("the server gave up the reply, with the finish_reason {}", ending);
  }
  Reply reply = reply_with_usage(root);
  const Json message = choice["message"];
  reply.text = !message.is_object() && choice["text"].is_string() ? std::string(text_of(choice["text"]))
                                                                  : text_of_message(message);
  reply.truncated |= ending == "length";
  return reply;
}

NextTokens read_next_tokens(const std::string& json) {
  const Json root = parse(json);
  NextTokens next{.prompt_tokens = count_of(root["usage"]["prompt_tokens"])};
  for (const Json& item : items_of(root["choices"].at(0)["logprobs"]["content"].at(0)["top_logprobs"])) {
    // Minus infinity has no spelling in JSON, and comes as null.
    const double logprob = value_or(item["logprob"], kNotGiven);
    if (!std::isnan(logprob)) next.likeliest.push_back({std::string(text_of(item["token"])), logprob});
  }
  return next;
}

Transcription read_transcription(const std::string& json) {
  const Json root = parse(json);
  if (!root["text"].is_string()) throw_lacks("text");
  Reply reply = reply_with_usage(root);
  reply.text = text_of(root["text"]);
  reply.language = text_of(root["language"]);
  reply.segments = utterances_of(root["segments"], "text");
  reply.words = utterances_of(root["words"], "word");
  double logprob = 0;
  double tokens = 0;
  reply.no_speech_prob = kNotGiven;
  for (const Json& segment : items_of(root["segments"])) {
    const auto weight = static_cast<double>(items_of(segment["tokens"]).size() + 1);
    logprob += weight * value_or(segment["avg_logprob"], kNotGiven);
    tokens += weight;
    reply.no_speech_prob = std::fmin(reply.no_speech_prob, value_or(segment["no_speech_prob"], kNotGiven));
  }
  reply.avg_logprob = tokens > 0 ? logprob / tokens : kNotGiven;
  // SGLang gives an empty list for a model that has no times.
  const bool has_segments = !reply.segments.empty();
  return {.reply = std::move(reply), .has_segments = has_segments, .has_words = root["words"].is_array()};
}

Reply read_translation(const std::string& json) {
  const Json root = parse(json);
  if (!root["translatedText"].is_string()) throw_lacks("translatedText");
  Reply reply = reply_with_usage(root);
  reply.text = text_of(root["translatedText"]);
  return reply;
}

Reply read_decision(const std::string& json) {
  const Json root = parse(json);
  simdjson::dom::object answers;
  if (root["answers"].get(answers) != simdjson::SUCCESS) throw_lacks("answers");
  Reply reply = reply_with_usage(root);
  for (const auto [name, answer] : answers) {
    simdjson::dom::object labels;
    if (text_of(answer["type"]) != "independent" || answer["diagnostics"].get(labels) != simdjson::SUCCESS) {
      reply.scores.push_back(scores_of(answer["diagnostics"]));
      continue;
    }
    for (const auto [label, diagnostics] : labels) {
      reply.scores.push_back(scores_of(Json(simdjson::dom::element(diagnostics))));
    }
  }
  return reply;
}

}  // namespace headrace
