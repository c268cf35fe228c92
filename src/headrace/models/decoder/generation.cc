#include "headrace/models/decoder/generation.h"

#include <utility>

namespace headrace::decoder {

Generation::Generation(const Checkpoint& checkpoint, std::vector<int> own_ends, int vocabulary_size)
    : vocabulary(vocabulary_size), ends(std::move(own_ends)) {
  const bool has_own = fs::exists(checkpoint.generation.path());
  const Config& asked = has_own ? checkpoint.generation : checkpoint.config;
  constexpr std::string_view kEnd = "eos_token_id";
  const Config ending = has_own || asked.spelling(kEnd) ? asked : asked.section("text_config");
  if (ending.spelling(kEnd).value_or("").starts_with('[')) {
    for (const int end : ending.find<std::vector<int>>(kEnd).value_or(std::vector<int>())) ends.push_back(end);
  } else if (const std::optional<int> end = ending.find<int>(kEnd)) {
    ends.push_back(*end);
  }
  banned = banned_tokens(asked, ends);
  repetition_penalty = asked.find<float>("repetition_penalty").value_or(1);
  // Most chat models ask to be sampled, but a job samples only when it is told to.
  settings = read_search_settings(asked, {"do_sample", "repetition_penalty"});
}

}  // namespace headrace::decoder
