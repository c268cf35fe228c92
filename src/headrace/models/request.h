#pragma once

// What tasks ask of a backend and get back: text and media, never tokens or features.

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "headrace/base/error.h"
#include "headrace/models/chat.h"

namespace headrace {

// Requests carry audio at this rate.
inline constexpr int kSampleRate = 16'000;
// The most audio in one request. Longer recordings are cut into pieces.
inline constexpr int kPieceSeconds = 30;

inline constexpr int kWidestBeam = 16;

struct SearchOptions {
  int beam = 1;
  std::optional<int> max_new_tokens;  // as many as the model has room for if absent
  float temperature = 0;              // above 0: sample
  uint64_t seed = 0;
};

enum class SpeechTask : uint8_t { transcribe, translate };
enum class Timestamps : uint8_t { none, segment, word };

// The encoder hears the audio and `extra_seconds` of silence, but at least `least_seconds`, in place of a full window.
struct FittedWindow {
  std::optional<double> extra_seconds;  // the full window if absent
  double least_seconds = 0;
  double doubt = -0.8;  // a result whose mean log-probability is lower is made again from the full window
};

struct SpeechOptions {
  std::string language;  // a code or a name; detected if empty
  SpeechTask task = SpeechTask::transcribe;
  Timestamps timestamps = Timestamps::none;
  std::string prompt;
  std::string hotwords;
  bool fallback = true;  // decode again, warmer, when the result looks wrong
  FittedWindow window;
};

struct TranslationOptions {
  // Codes or names. A model that knows only one pair, or none, needs neither.
  std::string from;
  std::string to;
  // If set, the output has at most the source's tokens plus this, but may always have `length_min`.
  std::optional<int> length_extra;
  int length_min = 0;
};

enum class RequestKind : uint8_t { speech, translation, chat };

constexpr std::string_view name_of(RequestKind kind) {
  return std::array{"speech", "translation", "chat"}[static_cast<int>(kind)];
}

struct RequestOptions {
  RequestKind kind = RequestKind::speech;
  SearchOptions search;
  SpeechOptions speech;
  TranslationOptions translation;
  ChatOptions chat;
};

// What a model can be asked. Languages are BCP 47 tags, such as "de" and "zh-Hant".
struct Abilities {
  RequestKind kind = RequestKind::speech;
  std::vector<std::string> source_languages;  // each can be translated into each of the targets
  std::vector<std::string> target_languages;
  bool remote = false;      // a server answers, so rows wait for the network and not for our cores
  bool by_sentence = true;  // false for a model that is to read a whole text at once, such as a summariser

  // Of a decoder.
  int context_tokens = 0;
  bool has_chat_format = false;       // without one it takes no messages, only a text to continue
  std::optional<FrameChoice> frames;  // if it can see: its usual choice
  bool transcribes = false;           // beside its chats
  bool hears = false;                 // whether messages may hold sound

  [[nodiscard]] bool takes(RequestKind asked) const {
    return asked == kind || (asked == RequestKind::speech && transcribes);
  }
};

// For the refusal of some media: words that follow the model's name.
inline std::string_view limit_of(const Abilities& able) {
  if (able.frames) return "takes no audio";
  return able.hears ? "takes no images or videos" : "reads only text";
}

// The request's text has more tokens than the model takes. Parts of it may fit.
class TextTooLong : public RowError {
 public:
  using RowError::RowError;
};

struct Request {
  RequestOptions options;
  std::span<const float> audio;  // read before submit() returns
  std::string text;              // for a decoder, in place of messages: continued as it is
  std::vector<Message> messages;
  std::vector<ScoredBranch> branches;  // if there are any, they are scored and nothing is generated
  TextStream stream;                   // if set, it is given all of the reply's text before the reply comes
  std::stop_token stop;                // once a stop is requested, it soon fails with Cancelled and frees its place
  bool spare = false;                  // its row has others in flight, so it lets newer rows go first for a while
};

// Seconds from the start of the request's audio.
struct Utterance {
  double start = 0;
  double end = 0;
  std::string text;
};

struct Reply {
  std::string text;  // as the model spells it, with any leading space but a chat format's own
  int prompt_tokens = 0;
  int completion_tokens = 0;
  double avg_logprob = 0;
  bool truncated = false;
  bool looping = false;
  bool unknown_tokens = false;  // the text or the result has characters that the model lacks

  std::string language;  // the model's code
  double no_speech_prob = 0;
  bool no_speech = false;
  std::vector<Utterance> segments;
  std::vector<Utterance> words;
  bool refitted = false;             // a fitted window was doubted, and the full one used
  std::optional<double> stopped_at;  // the model left the audio after this second for another request

  int reused_tokens = 0;  // of the prompt, found in the cache
  std::vector<ChosenToken> logprobs;
  std::vector<BranchScores> scores;  // for each branch
};

}  // namespace headrace
