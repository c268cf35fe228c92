#include "headrace/models/decoder/speech_model.h"

#include <algorithm>

#include "headrace/models/decoder/transcriber.h"

namespace headrace::decoder {
namespace {

class SpeechModel final : public Model {
 public:
  SpeechModel(const Checkpoint& checkpoint, const Device& device, const SpeechMarks& marks, NetworkReader read)
      : tokenizer_(load_tokenizer(checkpoint.folder)),
        weights_(load_weights(checkpoint, device, [&](Weights& weights) { network_ = read(weights); })),
        generation_(checkpoint, tokens_of(marks.ends), network_->vocabulary()),
        transcriber_(*network_, *tokenizer_, generation_) {
    for (const int token : tokens_of(marks.banned)) generation_.banned.push_back(token);
    std::ranges::sort(generation_.banned);
  }

  [[nodiscard]] const Network& network() const override { return *network_; }
  [[nodiscard]] size_t weight_bytes() const override { return weights_.bytes; }
  [[nodiscard]] Abilities abilities() const override { return {.kind = RequestKind::speech}; }
  [[nodiscard]] std::string spelling(int token) const override {
    return std::string(tokenizer_->special_name(token).empty() ? tokenizer_->bytes(token) : "");
  }

  void check(const RequestOptions& options) const override {
    transcriber_.check(options);
    // A prompt is written, so that a mark which the tokenizer lacks stops the call and not each row.
    const Senses& senses = network_->senses();
    PromptWriter writer(*tokenizer_);
    senses.dictation->ask({.options = options}, *senses.hearing, writer);
    if (const auto length = std::ssize(writer.take().tokens); length > network_->needs().most_positions / 2) {
      throw UsageError("--prompt and --hotwords come to {} tokens, over half of this model's context. Shorten them.",
                       length);
    }
  }

  Future<Reply> answer(Request request, Session& session) const override {
    co_return co_await transcriber_.answer(request, session);
  }

 private:
  [[nodiscard]] std::vector<int> tokens_of(const std::vector<std::string_view>& marks) const {
    PromptWriter writer(*tokenizer_);
    for (const std::string_view mark : marks) writer.add_mark(mark);
    return writer.take().tokens;
  }

  std::unique_ptr<Tokenizer> tokenizer_;
  std::unique_ptr<DecoderNetwork> network_;
  LoadedWeights weights_;
  Generation generation_;
  Transcriber transcriber_;
};

}  // namespace

std::unique_ptr<Model> load_speech_model(const Checkpoint& checkpoint, const Device& device, const SpeechMarks& marks,
                                         NetworkReader read) {
  return std::make_unique<SpeechModel>(checkpoint, device, marks, read);
}

}  // namespace headrace::decoder
