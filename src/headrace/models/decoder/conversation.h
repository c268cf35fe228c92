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
    bool stray_tags = false;                  // whether tags before the reply's first word mark no reasoning
  };

  struct BranchTokens {
    std::vector<int> shared;
    std::vector<std::vector<int>> answers;
  };

  // The senses outlive this.
  Conversation(const Checkpoint& checkpoint, const Senses& senses, int vocabulary);

  // The prompt, or if the request has branches the part that they share.
  [[nodiscard]] Start start(const Request& request) const;
  [[nodiscard]] BranchTokens branch(const Start& start, const ScoredBranch& branch) const;

  // A token's part of a reply. Whatever marks the model's reasoning is spelled <think> and </think>.
  [[nodiscard]] std::string_view in_reply(int token, int previous) const;

  [[nodiscard]] const Tokenizer& tokenizer() const { return *tokenizer_; }
  [[nodiscard]] const ChatFormat* format() const { return format_.get(); }

 private:
  void write_messages(const Request& request, PromptWriter& writer, Start& start) const;
  void show(const MessagePart& media, Detail detail, PromptWriter& writer, Start& start) const;
  void play(const Sound& sound, PromptWriter& writer) const;
  [[nodiscard]] PromptPiece::Kind kind_of(const MessagePart& media) const;
  Prompt take(PromptWriter& writer) const;

  std::unique_ptr<Tokenizer> tokenizer_;
  std::unique_ptr<ChatFormat> format_;
  const Vision* vision_;
  const Hearing* hearing_;
  int vocabulary_;
  bool writes_stray_tags_;  // Marlin-2B starts an answer with <think>, and need not close it
  std::optional<int> opens_thought_, closes_thought_;
};

}  // namespace headrace::decoder
