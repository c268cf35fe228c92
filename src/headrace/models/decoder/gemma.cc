// Gemma 4 E2B and E4B as a whole, and how they are asked for a transcript.

#include "headrace/models/decoder/gemma.h"

#include <utility>

#include "headrace/models/decoder/chat_model.h"
#include "headrace/models/decoder/gemma_parts.h"
#include "headrace/text/languages.h"

namespace headrace::decoder {
namespace {

// The prompt is the one that the model's card gives.
class GemmaDictation final : public Dictation {
 public:
  explicit GemmaDictation(std::shared_ptr<const ChatFormat> format) : format_(std::move(format)) {}

  void check(const SpeechOptions& options) const override {
    if (options.task == SpeechTask::translate) {
      throw UsageError("this model translates speech only when a prompt asks it to, as with generate --audio-column.");
    }
    if (!options.prompt.empty()) throw UsageError("this model takes no --prompt. Give names and terms to --hotwords.");
    if (!options.language.empty() && !whisper_language_code(options.language)) {
      throw UsageError("\"{}\" is no language that we know.", options.language);
    }
  }

  void ask(const Request& request, const Hearing& hearing, PromptWriter& prompt) const override {
    const std::string_view language = whisper_language_name(request.options.speech.language);
    const std::string words = fmt::format(
        "Transcribe the following speech segment in {}"
        "Follow these specific instructions for formatting the answer:\n"
        "* Only output the transcription, with no newlines.\n"
        "* When transcribing numbers, write the digits, i.e. write 1.7 and not one point seven, and write 3 instead of "
        "three.",
        language.empty() ? "its original language. " : fmt::format("{0} into {0} text.\n\n", language));
    const Turn turn = {.pieces = {{.kind = PromptPiece::Kind::sound}, {.text = words}}};
    for (const PromptPiece& piece : format_->render({&turn, 1}, false)) {
      if (piece.kind == PromptPiece::Kind::sound) {
        hearing.play(request.audio, prompt);
      } else {
        prompt.add_piece(piece);
      }
    }
  }

  [[nodiscard]] bool boosts_hotwords() const override { return true; }

 private:
  std::shared_ptr<const ChatFormat> format_;
};

}  // namespace

std::unique_ptr<Model> load_gemma4(const Checkpoint& checkpoint, const Device& device, const Precisions& precisions) {
  const Config& config = checkpoint.config;
  const int width = text_config_of(config).size("hidden_size", 16384);
  const std::shared_ptr<const ChatFormat> format = load_chat_format(checkpoint.folder);
  return load_chat_model(checkpoint, device, [&](Weights& weights) {
    Senses senses;
    if (config.spelling("vision_config"))
      senses.vision = read_gemma_vision(checkpoint, width, precisions.encoder, weights);
    if (config.spelling("audio_config"))
      senses.hearing = read_gemma_hearing(checkpoint, width, precisions.encoder, weights);
    if (senses.hearing && format) senses.dictation = std::make_unique<GemmaDictation>(format);
    return read_gemma_decoder(checkpoint, precisions.decoder, std::move(senses), weights);
  });
}

}  // namespace headrace::decoder
