#pragma once

// What servers answer. Each function throws RowError for JSON of another shape.

#include <optional>
#include <string>
#include <vector>

#include "headrace/models/request.h"
#include "headrace/remote/server_link.h"

namespace headrace {

struct ListedModel {
  std::string name;
  ServerKind server = ServerKind::other;
  // Only our own server tells these.
  std::optional<RequestKind> kind;
  bool blind = false;
  bool hears = false;
  bool by_sentence = true;
};

// None if it is no such list.
std::vector<ListedModel> read_models(const std::string& json);

// Of /chat/completions or /completions. Reasoning that came apart is put before the text, in <think> tags.
Reply read_completion(const std::string& json);

struct NextTokens {
  std::vector<TokenLogprob> likeliest;  // none if the server gave none
  int prompt_tokens = 0;
};
NextTokens read_next_tokens(const std::string& json);

struct Transcription {
  Reply reply;  // a probability that the server did not give is NaN
  bool has_segments = false;
  bool has_words = false;
};
Transcription read_transcription(const std::string& json);

Reply read_translation(const std::string& json);

// Of /decide: the scores of each branch, one for each outcome.
Reply read_decision(const std::string& json);

}  // namespace headrace
