#pragma once

#include "headrace/models/decoder/generation.h"
#include "headrace/models/decoder/network.h"

namespace headrace::decoder {

// Answers requests for speech with a decoder that has Hearing and a Dictation. Safe from several threads.
class Transcriber {
 public:
  // All three outlive this.
  Transcriber(const DecoderNetwork& network, const Tokenizer& tokenizer, const Generation& generation)
      : network_(network), tokenizer_(tokenizer), generation_(generation) {}

  // As those of Model. The request outlives its answer.
  void check(const RequestOptions& options) const;
  Future<Reply> answer(const Request& request, Session& session) const;

 private:
  [[nodiscard]] const Dictation& dictation() const { return *network_.senses().dictation; }
  [[nodiscard]] bool loops(const Outcome& outcome) const;

  const DecoderNetwork& network_;
  const Tokenizer& tokenizer_;
  const Generation& generation_;
};

}  // namespace headrace::decoder
