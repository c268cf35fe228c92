#include "headrace/tasks/transcript.h"

#include <algorithm>
#include <cmath>

#include "headrace/base/ascii.h"

namespace headrace {
namespace {

void append(const std::vector<Utterance>& from, double start, std::vector<TimedText>& to) {
  const auto on_the_recording = [&](double seconds) { return std::round((start + seconds) * 1000) / 1000; };
  for (const Utterance& utterance : from) {
    const std::string_view text = trim(utterance.text);
    if (text.empty()) continue;
    to.push_back({on_the_recording(utterance.start), on_the_recording(utterance.end), std::string(text)});
  }
}

}  // namespace

void Transcript::add(const Reply& reply, double start) {
  prompt_tokens += reply.prompt_tokens;
  completion_tokens += reply.completion_tokens;
  no_speech_prob =
      std::isnan(reply.no_speech_prob) ? reply.no_speech_prob : std::min(no_speech_prob, reply.no_speech_prob);
  if (reply.no_speech) return;

  if (language.empty()) language = reply.language;
  // Where a script has spaces, the model starts its text with one, nearly always.
  const auto is_ascii = [](char c) { return static_cast<unsigned char>(c) < 0x80; };
  if (!joined.empty() && !reply.text.empty() && reply.text.front() != ' ' && is_ascii(joined.back())) joined += ' ';
  joined += reply.text;
  append(reply.segments, start, segments);
  append(reply.words, start, words);
  logprob += reply.avg_logprob * (reply.completion_tokens + 1);
  scored_tokens += reply.completion_tokens + 1;
  truncated = truncated || reply.truncated;
  looping = looping || reply.looping;
}

std::string Transcript::text() const { return std::string(trim(joined)); }

std::optional<double> Transcript::avg_logprob() const {
  if (scored_tokens == 0 || std::isnan(logprob)) return std::nullopt;
  return logprob / static_cast<double>(scored_tokens);
}

}  // namespace headrace
