#pragma once

// What lets a decoder see and hear: a family's preprocessing, its layout of media in a prompt, and its towers. Safe
// from several threads.

#include <memory>

#include "headrace/checkpoint/weights.h"
#include "headrace/models/decoder/prompt.h"
#include "headrace/models/model.h"

namespace headrace::decoder {

// See ChatOptions.
struct Detail {
  bool tiles = true;
  int max_pixels = 0;
};

class Vision {
 public:
  virtual ~Vision() = default;

  [[nodiscard]] virtual FrameChoice usual_frames() const = 0;

  [[nodiscard]] virtual bool heeds_max_pixels() const { return false; }

  virtual void show(const Picture& still, Detail detail, PromptWriter& prompt) const = 0;
  virtual void show(Frames& video, Detail detail, PromptWriter& prompt) const = 0;

  // The decoder's input rows for pictures that show() added. Beside them, what is added to those rows after each of the
  // decoder's first deep_layers().
  virtual Tensor encode(Step& step, std::span<const Picture> pictures) const = 0;
  [[nodiscard]] virtual int deep_layers() const { return 0; }
};

class Hearing {
 public:
  virtual ~Hearing() = default;

  // The samples are at kSampleRate.
  virtual void play(std::span<const float> samples, PromptWriter& prompt) const = 0;
  // The decoder's input rows for a sound that play() added.
  virtual Tensor encode(Step& step, const Features& sound) const = 0;
};

// How a family that hears is asked for a transcript, and how its answer is read.
class Dictation {
 public:
  struct Words {
    std::string text;
    std::string language;  // Whisper's code, if the answer names one
  };

  virtual ~Dictation() = default;

  // Throws UsageError for a language, a task, a prompt or hotwords that the family cannot take.
  virtual void check(const SpeechOptions& options) const = 0;
  // Writes the whole prompt, in which `hearing` plays the request's audio.
  virtual void ask(const Request& request, const Hearing& hearing, PromptWriter& prompt) const = 0;
  [[nodiscard]] virtual Words read(std::span<const int> answer, const Tokenizer& tokenizer) const {
    return {.text = tokenizer.decode(answer)};
  }
  // Whether hotwords raise their tokens' logits, for a family whose prompt has no place for them.
  [[nodiscard]] virtual bool boosts_hotwords() const { return false; }
};

// Each is null if the model lacks it.
struct Senses {
  std::unique_ptr<Vision> vision;
  std::unique_ptr<Hearing> hearing;
  std::unique_ptr<Dictation> dictation;  // with it, and hearing, a decoder transcribes
};

// Called twice, by load_weights(). `width` is the decoder's.
std::unique_ptr<Vision> read_smolvlm(const Checkpoint& checkpoint, int width, Precision precision, Weights& weights);

}  // namespace headrace::decoder
