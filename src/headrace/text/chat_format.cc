#include "headrace/text/chat_format.h"

#include <algorithm>
#include <initializer_list>
#include <utility>

#include "headrace/base/ascii.h"
#include "headrace/base/error.h"
#include "headrace/text/chat_formats.h"
#include "headrace/text/chat_template.h"

namespace headrace {
namespace {

using Text = ChatTemplate::Text;
using Words = std::initializer_list<std::string_view>;

bool has(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

bool has_words(std::string_view text) {
  const auto is_letter = [](char c) { return c >= 'a' && c <= 'z'; };
  for (size_t at = 2; at < text.size(); ++at) {
    if (is_letter(text[at - 2]) && text[at - 1] == ' ' && is_letter(text[at])) return true;
  }
  return false;
}

// What is left of `text` from the first thing that is not a space, a role or one of `known`.
std::string_view unknown_part(std::string_view text, Words known) {
  const auto take_one_of = [&](Words words) {
    const auto* word = std::ranges::find_if(words, [&](std::string_view start) { return text.starts_with(start); });
    if (word != words.end()) text.remove_prefix(word->size());
    return word != words.end();
  };
  while (take_one_of(known) || take_one_of({" ", "\n", "system", "user", "assistant"})) {
  }
  return text;
}

// A template is a format's if it has that format's marks, opens the answer as it does, and writes no other words.
class Recogniser {
 public:
  explicit Recogniser(ChatTemplate found) : template_(std::move(found)) {
    for (const Text& text : template_.texts) {
      written_ += text.text;
      if (text.opens_answer) opening_ += text.text;
    }
  }

  std::unique_ptr<ChatFormat> recognise() {
    if (has(template_.source, "<|turn>")) return gemma();
    if (has(written_, "<end_of_utterance>")) return smolvlm();
    if (has(written_, "<|start_header_id|>")) return llama3();
    if (has(written_, "<|im_start|>")) return chatml();
    refuse("it has the marks of none of them");
  }

 private:
  std::unique_ptr<ChatFormat> smolvlm() {
    require_only({"<|im_start|>", "<end_of_utterance>", "<image>", "<video>", "User", "Assistant", "System", ":"});
    require_text("<|im_start|>");
    require_text("<end_of_utterance>\n");
    require_opening("Assistant:");
    return make_smolvlm_format();
  }

  // Nearly all of this template lies in branches that speak of tools, so its source is searched.
  std::unique_ptr<ChatFormat> gemma() {
    const auto spells = [&](std::string_view text) { return has(template_.source, text); };
    for (const char* text : {"bos_token", R"(<|turn>model\n)", R"(<turn|>\n)"}) {
      if (!spells(text)) refuse(fmt::format("it does not write {}", text));
    }
    for (const Text& text : template_.texts) {
      if (has_words(text.text)) refuse(fmt::format("it writes {:?}", text.text.substr(0, 60)));
    }
    return make_gemma_format({.sets_pictures_apart = spells(R"(\n\n<|image|>\n\n)"),
                              .breaks_after_think = spells(R"(<|think|>\n)"),
                              .joins_answers = spells("continue_same_model_turn"),
                              .closes_thought = spells(R"(<|channel>thought\n<channel|>)")});
  }

  // Llama 3.2 would tell today's date. We give the one that it has for want of a clock, so results do not change daily.
  std::unique_ptr<ChatFormat> llama3() {
    std::string preamble = take([](const Text& text) { return text.text.starts_with("Cutting Knowledge Date: "); });
    if (!preamble.empty()) {
      const std::string date = take([](const Text& text) { return text.variable == "date_string"; });
      preamble += fmt::format("Today Date: {}\n\n", date);
      take([](const Text& text) { return text.text == "Today Date: "; });
    }
    require_only({"<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"});
    require_text("<|eot_id|>");
    require_opening("<|start_header_id|>assistant<|end_header_id|>\n\n");
    return make_llama3_format(preamble);
  }

  std::unique_ptr<ChatFormat> chatml() {
    ChatMlOptions options = {.first_mark = template_.bos_token,
                             .usual_system = take_usual_system(),
                             .trims = has(template_.code, "|trim"),
                             .drops_reasoning = has(template_.code, "split('</think>')")};
    require_only({"<|im_start|>", "<|im_end|>", "<think>", "</think>", "<tool_response>", "</tool_response>",
                  "<|vision_start|><|image_pad|><|vision_end|>", "<|vision_start|><|video_pad|><|vision_end|>"});
    require_text("<|im_end|>\n");
    const std::string opening = "<|im_start|>assistant\n";
    const std::string begun = "<think>\n";
    const std::string empty = "<think>\n\n</think>\n\n";
    const bool can_be_told = has(template_.code, "enable_thinking");
    if (opening_ == opening + begun || (can_be_told && opening_ == opening + empty + begun)) {
      options.thinking = Thinking::always;
    } else if (can_be_told && opening_ == opening + begun + empty) {  // what it does untold is in the last branch
      options.thinking = Thinking::always;
      options.usually_thinks = false;
    } else if (can_be_told && opening_ == opening + empty) {
      options.thinking = Thinking::optional;
    } else {
      require_opening(opening);
    }
    return make_chatml(options);
  }

  // It is spelled as a whole turn, or is the first value of a variable.
  std::optional<std::string> take_usual_system() {
    if (!has(template_.code, "='system'")) return std::nullopt;  // any such text is then not just a default
    constexpr std::string_view kStart = "<|im_start|>system\n";
    const std::string turn = take([&](const Text& text) {
      const size_t end = text.text.find("<|im_end|>");
      return text.text.starts_with(kStart) && end != std::string::npos && end > kStart.size();
    });
    if (!turn.empty()) return turn.substr(kStart.size(), turn.find("<|im_end|>") - kStart.size());
    std::string value = take([](const Text& text) {
      return has(text.variable, "system") && !trim(text.text).empty() && !has(text.text, "<|im_");
    });
    return value.empty() ? std::nullopt : std::optional(std::move(value));
  }

  // Empty if there is no such text.
  template <class Test>
  std::string take(Test wanted) {
    const auto found = std::ranges::find_if(template_.texts, wanted);
    return found == template_.texts.end() ? "" : std::exchange(found->text, {});
  }

  void require_only(Words known) const {
    for (const Text& text : template_.texts) {
      const std::string_view unknown = unknown_part(text.text, known);
      if (!unknown.empty()) refuse(fmt::format("it writes {:?}", unknown.substr(0, 60)));
    }
  }

  void require_text(std::string_view text) const {
    if (!has(written_, text)) refuse(fmt::format("it does not write {:?}", text));
  }

  // Some templates open the answer unasked.
  void require_opening(std::string_view opening) const {
    if (opening_.empty() ? !has(written_, opening) : opening_ != opening) {
      refuse(fmt::format("it does not open the answer with just {:?}", opening));
    }
  }

  [[noreturn]] void refuse(std::string_view reason) const {
    throw UsageError(
        "The chat template in {} is not that of ChatML, Qwen, Llama 3, Gemma 4 or SmolVLM: {}. Choose another model, "
        "or "
        "take the template out of a copy of this one and spell each prompt yourself for generate --raw.",
        template_.path.string(), reason);
  }

  ChatTemplate template_;
  std::string written_;
  std::string opening_;
};

}  // namespace

std::unique_ptr<ChatFormat> load_chat_format(const std::filesystem::path& folder) {
  std::optional<ChatTemplate> found = read_chat_template(folder);
  return found ? Recogniser(std::move(*found)).recognise() : nullptr;
}

}  // namespace headrace
