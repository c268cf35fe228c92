#include "headrace/remote/server_speech.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "headrace/base/ascii.h"
#include "headrace/base/log.h"
#include "headrace/remote/media_parts.h"
#include "headrace/remote/server_answers.h"
#include "headrace/text/languages.h"

namespace headrace {
namespace {

// In 16 bits, which every server reads, and which a 16-bit recording passes through unchanged.
EndpointCall form_of(const ServerLink& link, std::string_view wav, const RequestOptions& options, bool verbose) {
  const SpeechOptions& speech = options.speech;
  std::vector<std::pair<std::string, std::string>> fields = {
      {"model", link.model},
      {"response_format", verbose ? "verbose_json" : "json"},
      {"temperature", fmt::to_string(options.search.temperature)}};
  if (!speech.language.empty()) fields.emplace_back("language", speech.language);
  if (!speech.prompt.empty()) fields.emplace_back("prompt", speech.prompt);
  if (speech.timestamps == Timestamps::word) {
    for (const char* unit : {"segment", "word"}) fields.emplace_back("timestamp_granularities[]", unit);
  }
  std::erase_if(fields, [&](const auto& field) { return find_member(link.extra, field.first) != nullptr; });
  for (const auto& [name, json] : link.extra) {
    if (json != "null") fields.emplace_back(name, unquoted(json));
  }

  std::string edge = "headrace-7c1f4e9ab2d86035";
  const auto holds_edge = [&](std::string_view text) { return text.find(edge) != std::string_view::npos; };
  while (holds_edge(wav) || std::ranges::any_of(fields, holds_edge, [](const auto& field) { return field.second; })) {
    edge += 'x';
  }
  std::string body;
  const auto start_field = [&](std::string_view name) {
    body += fmt::format("--{}\r\nContent-Disposition: form-data; name={}", edge, json_string(name));
  };
  for (const auto& [name, value] : fields) {
    start_field(name);
    body.append("\r\n\r\n").append(value).append("\r\n");
  }
  start_field("file");
  body += "; filename=\"audio.wav\"\r\nContent-Type: audio/wav\r\n\r\n";
  const std::string end = fmt::format("\r\n--{}--\r\n", edge);
  body.reserve(body.size() + wav.size() + end.size());
  body.append(wav).append(end);
  return {.route = speech.task == SpeechTask::translate ? "/audio/translations" : "/audio/transcriptions",
          .body = std::move(body),
          .content_type = "multipart/form-data; boundary=" + edge};
}

// Chinese, Japanese, Thai and Lao, by the first bytes of a character.
bool starts_unspaced(std::string_view text) {
  return (text >= "\xE3" && text < "\xEA") || (text >= "\xE0\xB8" && text < "\xE0\xBC");
}

Reply reply_of(Transcription heard, const SpeechOptions& speech) {
  Reply reply = std::move(heard.reply);
  const std::string_view text = trim(reply.text);
  reply.no_speech = text.empty();
  if (!text.empty() && speech.timestamps != Timestamps::none && !heard.has_segments) {
    throw UsageError("the server gives no segments with their times. Leave out --timestamps.");
  }
  if (!text.empty() && speech.timestamps == Timestamps::word && !heard.has_words) {
    throw UsageError("the server gives no times for words. Give --timestamps segment.");
  }
  // Servers trim the space by which one piece's text follows another's.
  reply.text = (starts_unspaced(text) ? "" : " ") + std::string(text);
  // A translation's language is English, whatever was spoken.
  const bool detected = speech.language.empty() && speech.task == SpeechTask::transcribe;
  reply.language = detected ? whisper_language_code(reply.language).value_or("") : speech.language;
  return reply;
}

}  // namespace

void ServerSpeech::check(const RequestOptions& options, ServerKind server) {
  const SpeechOptions& speech = options.speech;
  const auto refuse_if = [](bool given, std::string_view flag, std::string_view advice) {
    if (given) throw UsageError("{} cannot go to a server, whose audio routes lack it. {}", flag, advice);
  };
  constexpr const char* kOwnKey = "If yours has a key for it, give that in --extra-body.";
  refuse_if(!speech.hotwords.empty(), "--hotwords", "Put the words in --prompt.");
  refuse_if(speech.window.extra_seconds.has_value(), "--window-extra", "Leave it out.");
  refuse_if(!speech.fallback, "--no-fallback", kOwnKey);
  refuse_if(options.search.max_new_tokens.has_value(), "--max-new-tokens", kOwnKey);
  refuse_if(options.search.seed != 0, "--seed", kOwnKey);
  if (server != ServerKind::sglang) return;
  if (!speech.prompt.empty()) throw UsageError("SGLang would ignore --prompt. Leave it out.");
  if (speech.task == SpeechTask::translate) throw UsageError("SGLang has no route for --task translate.");
}

Future<Reply> ServerSpeech::post(const Request& request) {
  return hear(wav_of(request.audio), request.options, request.stop);
}

Future<Reply> ServerSpeech::hear(std::string wav, RequestOptions options, std::stop_token stop) {
  const SpeechOptions& speech = options.speech;
  const bool timed = speech.timestamps != Timestamps::none;
  const bool detects = speech.language.empty() && speech.task == SpeechTask::transcribe;
  for (bool verbose = timed || (detects && !plain_only_);; verbose = false) {
    EndpointCall call = form_of(link_, wav, options, verbose);
    call.stop = stop;
    if (timed || !verbose) std::string().swap(wav);
    try {
      Future<EndpointAnswer> pending = link_.client->post(std::move(call));
      co_return reply_of(read_transcription((co_await pending).body), speech);
    } catch (const Refused& refusal) {
      const auto names = [&](const char* word) { return std::strstr(refusal.what(), word) != nullptr; };
      if (!verbose || !(names("verbose_json") || names("response_format"))) throw;
      if (timed) throw UsageError("the server gives no times ({}). Leave out --timestamps.", refusal.what());
      if (!plain_only_.exchange(true)) log::info("The server takes no verbose_json, so it does not tell languages.");
    }
  }
}

}  // namespace headrace
