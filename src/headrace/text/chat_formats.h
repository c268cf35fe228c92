#pragma once

// The formats that load_chat_format() chooses from.

#include <memory>
#include <optional>
#include <string>

#include "headrace/text/chat_format.h"

namespace headrace {

enum class Thinking : uint8_t {
  never,
  optional,  // the model opens its reasoning, unless the prompt has an empty one
  always,    // the prompt opens it
};

struct ChatMlOptions {
  std::string first_mark;  // may be empty
  std::optional<std::string> usual_system;
  bool trims = false;
  bool drops_reasoning = false;  // of the turns before the last question
  Thinking thinking = Thinking::never;
  bool usually_thinks = true;
};

std::unique_ptr<ChatFormat> make_chatml(ChatMlOptions options);

// If there is a `preamble`, there is always a system turn, which starts with it.
std::unique_ptr<ChatFormat> make_llama3_format(std::string preamble);

std::unique_ptr<ChatFormat> make_smolvlm_format();

// In which the revisions of Gemma 4's template differ.
struct GemmaOptions {
  bool sets_pictures_apart = false;  // with blank lines
  bool breaks_after_think = false;
  bool joins_answers = false;   // that follow one another, into one turn
  bool closes_thought = false;  // an empty one, unless the model is to think
};

std::unique_ptr<ChatFormat> make_gemma_format(GemmaOptions options);

}  // namespace headrace
