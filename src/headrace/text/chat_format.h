#pragma once

// How a family spells a conversation. Each format is written out here, and a checkpoint's Jinja template only tells
// which one it is.

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace headrace {

enum class Role : uint8_t { system, user, assistant };

struct PromptPiece {
  enum class Kind : uint8_t {
    text,  // tokenized together with the text beside it. The spelling of a special token in it stays text
    mark,  // the added token that is spelled `text`
    // A format leaves these where they are.
    image,
    video,
    sound,
    cut,  // where the branches of a scoring request go. Only at the end of the last turn
  };

  Kind kind = Kind::text;
  std::string text;

  bool operator==(const PromptPiece&) const = default;
};

struct Turn {
  Role role = Role::user;
  std::vector<PromptPiece> pieces;  // no marks
};

// Special tokens with which a model does what others do with <think> and </think>. The label follows the first.
struct ThoughtMarks {
  std::string_view open, label, close;
};

// Safe from several threads.
class ChatFormat {
 public:
  virtual ~ChatFormat() = default;

  // The turns, which are not empty, and then the opening of the assistant's answer. Without `think`, a model that can
  // reason before it answers is told not to.
  [[nodiscard]] virtual std::vector<PromptPiece> render(std::span<const Turn> turns, bool think) const = 0;

  // What its template does when it is not told.
  [[nodiscard]] virtual bool usually_thinks() const { return true; }

  // What the model writes between that opening and its first word: a space, or nothing.
  [[nodiscard]] virtual std::string_view gap() const = 0;
  // The mark with which the model ends its turn.
  [[nodiscard]] virtual std::string_view end_mark() const = 0;
  [[nodiscard]] virtual ThoughtMarks thought_marks() const { return {}; }
};

// Null for a base model, which has no template. Throws UsageError for a template that we do not know.
std::unique_ptr<ChatFormat> load_chat_format(const std::filesystem::path& folder);

}  // namespace headrace
