#include "headrace/text/chat_formats.h"

#include <array>
#include <utility>

#include "headrace/base/ascii.h"
#include "headrace/text/chat_pieces.h"

namespace headrace {
namespace {

using Kind = PromptPiece::Kind;

std::string_view name_of(Role role) { return std::array{"system", "user", "assistant"}[static_cast<int>(role)]; }

std::vector<PromptPiece> content_of(const Turn& turn, bool trims) {
  std::vector<PromptPiece> content = Pieces().add(turn.pieces).take();
  if (!trims || content.empty()) return content;
  content.front().text = std::string(without_leading(content.front().text, is_python_space));
  content.back().text = std::string(without_trailing(content.back().text, is_python_space));
  return content;
}

// Leaves only the answer in `text`.
std::string take_reasoning(std::string& text) {
  constexpr std::string_view kOpen = "<think>";
  constexpr std::string_view kClose = "</think>";
  const size_t end = text.find(kClose);
  if (end == std::string::npos) return {};
  std::string_view before = std::string_view(text).substr(0, end);
  if (const size_t start = before.rfind(kOpen); start != std::string::npos) before.remove_prefix(start + kOpen.size());
  std::string reasoning(trim(before, "\n"));
  text.erase(0, text.find_first_not_of('\n', text.rfind(kClose) + kClose.size()));
  return reasoning;
}

class ChatMl final : public ChatFormat {
 public:
  explicit ChatMl(ChatMlOptions options) : options_(std::move(options)) {}

  [[nodiscard]] std::vector<PromptPiece> render(std::span<const Turn> turns, bool think) const override {
    Pieces prompt;
    const auto open = [&](Role role) -> Pieces& { return prompt.mark("<|im_start|>").text(name_of(role)).text("\n"); };
    if (!options_.first_mark.empty()) prompt.mark(options_.first_mark);
    if (options_.usual_system && turns.front().role != Role::system) {
      open(Role::system).text(*options_.usual_system).mark(end_mark()).text("\n");
    }

    const Turn* question = &turns.back();
    for (const Turn& turn : turns) question = turn.role == Role::user ? &turn : question;
    for (const Turn& turn : turns) {
      open(turn.role);
      std::vector<PromptPiece> content = content_of(turn, options_.trims);
      if (options_.drops_reasoning && turn.role == Role::assistant) {
        if (content.empty() || content.front().kind != Kind::text) content.emplace(content.begin());
        std::string& answer = content.front().text;
        const std::string reasoning = take_reasoning(answer);
        if (&turn > question && (&turn == &turns.back() || !reasoning.empty())) {
          prompt.text("<think>\n").text(reasoning).text("\n</think>\n\n");
          answer.erase(0, answer.find_first_not_of('\n'));
        }
      }
      prompt.add(content).mark(end_mark()).text("\n");
    }

    open(Role::assistant);
    if (options_.thinking != Thinking::never && !think) prompt.text("<think>\n\n</think>\n\n");
    if (options_.thinking == Thinking::always && think) prompt.text("<think>\n");
    return prompt.take();
  }

  [[nodiscard]] bool usually_thinks() const override { return options_.usually_thinks; }
  [[nodiscard]] std::string_view gap() const override { return ""; }
  [[nodiscard]] std::string_view end_mark() const override { return "<|im_end|>"; }

 private:
  ChatMlOptions options_;
};

class Llama3Format final : public ChatFormat {
 public:
  explicit Llama3Format(std::string preamble) : preamble_(std::move(preamble)) {}

  [[nodiscard]] std::vector<PromptPiece> render(std::span<const Turn> turns, bool /*think*/) const override {
    Pieces prompt;
    const auto open = [&](Role role) -> Pieces& {
      return prompt.mark("<|start_header_id|>").text(name_of(role)).mark("<|end_header_id|>").text("\n\n");
    };
    prompt.mark("<|begin_of_text|>");
    if (!preamble_.empty() && turns.front().role != Role::system) open(Role::system).text(preamble_).mark(end_mark());
    for (const Turn& turn : turns) {
      open(turn.role);
      if (&turn == &turns.front() && turn.role == Role::system) prompt.text(preamble_);
      prompt.add(content_of(turn, true)).mark(end_mark());
    }
    return open(Role::assistant).take();
  }

  [[nodiscard]] std::string_view gap() const override { return ""; }
  [[nodiscard]] std::string_view end_mark() const override { return "<|eot_id|>"; }

 private:
  std::string preamble_;
};

class SmolVlmFormat final : public ChatFormat {
 public:
  [[nodiscard]] std::vector<PromptPiece> render(std::span<const Turn> turns, bool /*think*/) const override {
    Pieces prompt;
    prompt.mark("<|im_start|>");
    for (const Turn& turn : turns) {
      prompt.text(std::array{"System:", "User:", "Assistant:"}[static_cast<int>(turn.role)]);
      if (turn.pieces.empty() || turn.pieces.front().kind != Kind::image) prompt.text(" ");
      prompt.add(turn.pieces).mark(end_mark()).text("\n");
    }
    return prompt.text("Assistant:").take();
  }

  [[nodiscard]] std::string_view gap() const override { return " "; }
  [[nodiscard]] std::string_view end_mark() const override { return "<end_of_utterance>"; }
};

}  // namespace

std::unique_ptr<ChatFormat> make_chatml(ChatMlOptions options) { return std::make_unique<ChatMl>(std::move(options)); }

std::unique_ptr<ChatFormat> make_llama3_format(std::string preamble) {
  return std::make_unique<Llama3Format>(std::move(preamble));
}

std::unique_ptr<ChatFormat> make_smolvlm_format() { return std::make_unique<SmolVlmFormat>(); }

}  // namespace headrace
