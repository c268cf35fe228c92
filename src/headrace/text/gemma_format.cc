#include <algorithm>
#include <array>
#include <utility>

#include "headrace/text/chat_formats.h"
#include "headrace/text/chat_pieces.h"

namespace headrace {
namespace {

using Kind = PromptPiece::Kind;

constexpr ThoughtMarks kThought = {.open = "<|channel>", .label = "thought", .close = "<channel|>"};

std::string without_thoughts(std::string_view text) {
  std::string answer;
  while (true) {
    const size_t close = text.find(kThought.close);
    answer += text.substr(0, std::min(close, text.find(kThought.open)));
    if (close == std::string_view::npos) return answer;
    text.remove_prefix(close + kThought.close.size());
  }
}

class GemmaFormat final : public ChatFormat {
 public:
  explicit GemmaFormat(GemmaOptions options) : options_(options) {}

  [[nodiscard]] std::vector<PromptPiece> render(std::span<const Turn> turns, bool think) const override {
    Pieces prompt;
    prompt.mark("<bos>");
    const bool has_system = turns.front().role == Role::system;
    if (think || has_system) {
      open(Role::system, prompt);
      if (think) prompt.mark("<|think|>").text(options_.breaks_after_think ? "\n" : "");
      if (has_system) add_content(turns.front(), turns.front().pieces.size() > 1 ? " " : "", prompt);
      prompt.mark(end_mark()).text("\n");
    }

    const auto continues = [&](size_t at) {
      return options_.joins_answers && at > 0 && at < turns.size() && turns[at].role == Role::assistant &&
             turns[at - 1].role == Role::assistant;
    };
    for (size_t at = has_system ? 1 : 0; at < turns.size(); ++at) {
      if (!continues(at)) open(turns[at].role, prompt);
      add_content(turns[at], "", prompt);
      if (!continues(at + 1)) prompt.mark(end_mark()).text("\n");
    }

    open(Role::assistant, prompt);
    if (options_.closes_thought && !think) {
      prompt.mark(kThought.open).text(kThought.label).text("\n").mark(kThought.close);
    }
    return prompt.take();
  }

  [[nodiscard]] std::string_view gap() const override { return ""; }
  [[nodiscard]] std::string_view end_mark() const override { return "<turn|>"; }
  [[nodiscard]] bool usually_thinks() const override { return false; }
  [[nodiscard]] ThoughtMarks thought_marks() const override { return kThought; }

 private:
  static void open(Role role, Pieces& prompt) {
    prompt.mark("<|turn>").text(std::array{"system\n", "user\n", "model\n"}[static_cast<int>(role)]);
  }

  // Each text is trimmed by itself, but for one that a question goes on from.
  void add_content(const Turn& turn, std::string_view after_text, Pieces& prompt) const {
    for (size_t at = 0; at < turn.pieces.size(); ++at) {
      const PromptPiece& piece = turn.pieces[at];
      if (piece.kind != Kind::text) {
        const bool apart = options_.sets_pictures_apart && (piece.kind == Kind::image || piece.kind == Kind::video);
        prompt.text(apart ? "\n\n" : "").add({&piece, 1}).text(apart ? "\n\n" : "");
        continue;
      }
      const std::string text = turn.role == Role::assistant ? without_thoughts(piece.text) : piece.text;
      const bool goes_on = at + 1 < turn.pieces.size() && turn.pieces[at + 1].kind == Kind::cut;
      const std::string_view start = without_leading(text, is_python_space);
      prompt.text(goes_on ? start : without_trailing(start, is_python_space)).text(after_text);
    }
  }

  GemmaOptions options_;
};

}  // namespace

std::unique_ptr<ChatFormat> make_gemma_format(GemmaOptions options) { return std::make_unique<GemmaFormat>(options); }

}  // namespace headrace
