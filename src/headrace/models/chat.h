#pragma once

// The parts of requests and replies that are particular to decoders.

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "headrace/features/picture.h"
#include "headrace/text/chat_format.h"

namespace headrace {

// Text, a still, a video or a recording. A video is read before submit() returns.
using MessagePart =
    std::variant<std::string, std::shared_ptr<const Picture>, std::shared_ptr<Frames>, std::shared_ptr<const Sound>>;

struct Message {
  Role role = Role::user;
  std::vector<MessagePart> parts;
};

inline constexpr int kMostTopLogprobs = 20;

struct ChatOptions {
  // When sampling: only the likeliest tokens, by count (0: all), and then by their share of the probability.
  int top_k = 0;
  float top_p = 1;
  std::optional<float> repetition_penalty;  // as Transformers applies it; the checkpoint's own if absent
  float frequency_penalty = 0;              // as OpenAI defines these two
  float presence_penalty = 0;

  std::vector<std::string> stop;  // the text ends before the first of these
  bool ignore_end = false;        // go on to the limit of tokens, as benchmarks do
  bool stop_loops = true;
  std::optional<int> logprobs;  // give each token's log-probability, and this many of the likeliest in its place

  // Whether a model that can reason before it answers may do so. If absent, as its template has it.
  std::optional<bool> think;
  int max_pixels = 0;  // of a still or a frame, for a model that takes any size. 0: its own limits
  bool tiles = true;   // whether a still is also shown in parts, at a higher resolution
  bool reuse = true;   // whether earlier requests' prefixes and pictures may be used. It never changes a result
  bool serial_branches = false;  // each branch waits for the one before it, as a baseline for speed
};

struct TokenLogprob {
  std::string bytes;  // which may be part of a character
  double logprob = 0;
};

struct ChosenToken {
  TokenLogprob token;
  std::vector<TokenLogprob> likeliest;
};

// More of a reply: whole characters, and the tokens since the last call if log-probabilities were asked for.
// It is called in the engine's thread, so it must return at once and not throw.
using TextStream = std::function<void(const std::string& text, std::vector<ChosenToken> tokens)>;

// A question that goes on from a request's messages, and sees no other branch. Each of its three kinds of text is
// tokenized by itself, so each should start where a word does: "Answer:" and " A", not "Answer: " and "A".
struct ScoredBranch {
  std::string question;              // the end of the last message; may be empty
  std::string lead;                  // the start of the assistant's answer; may be empty
  std::vector<std::string> answers;  // what may follow it; none is empty
};

struct BranchScores {
  std::vector<double> logprobs;  // of each answer: the sum over its tokens, each against the whole vocabulary
  std::vector<int> tokens;       // of each answer
  int input_tokens = 0;          // before the answers, the shared ones among them
};

}  // namespace headrace
