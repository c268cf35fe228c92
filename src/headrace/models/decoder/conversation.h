#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "headrace/models/decoder/senses.h"

namespace headrace::decoder {

// Turns requests into tokens. It throws RowError for what the model cannot take. Safe from several threads.
class Conversation {
 public:
  struct Start {
    Prompt prompt;
    std::vector<PromptPiece> after_question;  // what closes a branch's turn and opens the answer
    std::string_view gap;                     // see ChatFormat::gap()
    std::string_view reopening;               // a tag that the prompt left open, with which the reply is to start
    std::string_view remedy;                  // for a prompt that is too long
  };

  struct BranchTokens {
    std::vector<int> shared;
    std::vector<std::vector<int>> answers;
  };

  // `vision` may be null, and outlives this.
  Conversation(const Checkpoint& checkpoint, const Vision* vision, int vocabulary);

  // The prompt, or if the request has branches the part that they share.
  [[nodiscard]] Start start(const Request& request) const;
  [[nodiscard]] BranchTokens branch(const Start& start, const ScoredBranch& branch) const;

  [[nodiscard]] const Tokenizer& tokenizer() const { return *tokenizer_; }
  [[nodiscard]] const ChatFormat* format() const { return format_.get(); }

 private:
  void write_messages(const Request& request, PromptWriter& writer, Start& start) const;
  void show(const MessagePart& media, Detail detail, PromptWriter& writer, Start& start) const;
  Prompt take(PromptWriter& writer) const;

  std::unique_ptr<Tokenizer> tokenizer_;
  std::unique_ptr<ChatFormat> format_;
  const Vision* vision_;
  int vocabulary_;
};

}  // namespace headrace::decoder
