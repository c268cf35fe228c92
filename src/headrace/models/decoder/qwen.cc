// How Qwen3-VL and Qwen3.5 are shown stills and video, and how each is put together.

#include "headrace/models/decoder/qwen.h"

#include <algorithm>
#include <cmath>
#include <mutex>
#include <utility>

#include "headrace/base/log.h"
#include "headrace/features/resize.h"
#include "headrace/models/decoder/chat_model.h"
#include "headrace/models/decoder/hybrid.h"
#include "headrace/models/decoder/qwen_tower.h"
#include "headrace/models/reading.h"

namespace headrace::decoder {
namespace {

using Pixels = QwenSettings::Pixels;

constexpr double kUntiledPixels = 512 * 512;  // what OpenAI's API means by low detail
constexpr int kSlowPixels = 1 << 21;

struct Size {
  int width = 0;
  int height = 0;
};

// The nearest size in whole tokens, unless `count` pictures of it would have too few pixels or too many.
Size fitted(Size size, int count, int side, Pixels pixels) {
  constexpr int kMostStretch = 200;
  if (std::max(size.width, size.height) > kMostStretch * std::min(size.width, size.height)) {
    throw RowError("a picture of {} by {} pixels is too narrow for this model, which takes up to {} to 1", size.width,
                   size.height, kMostStretch);
  }
  const double width = size.width;
  const double height = size.height;
  const auto of_tokens = [&](double across, double down) {
    return Size{static_cast<int>(across) * side, static_cast<int>(down) * side};
  };
  const Size nearest = of_tokens(std::nearbyint(width / side), std::nearbyint(height / side));
  const double total = static_cast<double>(count) * nearest.width * nearest.height;
  if (total > pixels.most) {
    const double fall = std::sqrt(count * height * width / pixels.most);
    return of_tokens(std::max(width / fall / side, 1.0), std::max(height / fall / side, 1.0));
  }
  if (total >= pixels.least) return nearest;
  const double rise = std::sqrt(pixels.least / (count * height * width));
  return of_tokens(std::ceil(width * rise / side), std::ceil(height * rise / side));
}

Pixels at_most(Pixels pixels, double most) { return {std::min(pixels.least, most), most}; }

class QwenVision final : public Vision {
 public:
  QwenVision(const Checkpoint& checkpoint, int width, Precision precision, Weights& weights)
      : settings_(checkpoint, width), tower_(settings_, precision, weights) {}

  [[nodiscard]] FrameChoice usual_frames() const override { return settings_.frames; }
  [[nodiscard]] bool heeds_max_pixels() const override { return true; }
  [[nodiscard]] int deep_layers() const override { return static_cast<int>(settings_.deep_layers.size()); }

  void show(const Picture& still, Detail detail, PromptWriter& prompt) const override {
    const Size size = still_size(still, detail);
    TowerInput input;
    add_picture(still, size, prompt, input);
    add(std::move(input), size, settings_.still_token, prompt);
  }

  // Frames go in pairs, each after its mean time.
  void show(Frames& video, Detail detail, PromptWriter& prompt) const override {
    std::optional<Frame> frame = video.next();
    if (!frame) return;
    const Size size = frame_size(frame->picture, video.chosen(), detail);
    while (frame) {
      TowerInput input;
      const double first = frame->seconds;
      double last = first;
      for (int i = 0; i < settings_.depth && frame; ++i, frame = video.next()) {
        add_picture(frame->picture, size, prompt, input);
        last = frame->seconds;
      }
      prompt.add_text(fmt::format("<{:.1f} seconds>", (first + last) / 2));
      add(std::move(input), size, settings_.video_token, prompt);
    }
  }

  Tensor encode(Step& step, std::span<const Picture> pictures) const override { return tower_.encode(step, pictures); }

 private:
  [[nodiscard]] Size still_size(const Picture& still, Detail detail) const {
    Pixels pixels = settings_.still_pixels;
    if (detail.max_pixels > 0) pixels = at_most(pixels, detail.max_pixels);
    if (!detail.tiles) pixels = at_most(pixels, std::min(pixels.most, kUntiledPixels));
    const Size size = fitted({still.width, still.height}, 1, settings_.token_side(), pixels);
    if (detail.max_pixels == 0 && size.width * size.height > kSlowPixels) {
      std::call_once(mentioned_, [&] {
        log::info("A still is shown at {} by {} pixels, which is slow on a CPU. --max-pixels 1000000 is much quicker.",
                  size.width, size.height);
      });
    }
    return size;
  }

  [[nodiscard]] Size frame_size(const Picture& frame, int frames, Detail detail) const {
    const int side = settings_.token_side();
    const int padded = round_up(frames, settings_.depth);
    Pixels pixels = settings_.video_pixels;
    if (const int each = detail.max_pixels > 0 ? detail.max_pixels : settings_.frame_pixels; each > 0) {
      pixels = at_most(pixels, static_cast<double>(each) * padded);
    } else if (settings_.capped_tokens > 0) {
      const double cap = static_cast<double>(settings_.capped_tokens) * side * side;
      pixels.most = frames * std::max(std::min(cap, std::floor(pixels.most / frames)), std::floor(pixels.least * 1.05));
    }
    const double rise = std::max(1.0, static_cast<double>(side) / std::min(frame.width, frame.height));
    return fitted({static_cast<int>(frame.width * rise), static_cast<int>(frame.height * rise)}, padded, side, pixels);
  }

  // A prompt past the context is refused, so its further pictures are only counted, to say by how much.
  static void add_picture(const Picture& picture, Size size, const PromptWriter& prompt, TowerInput& input) {
    if (prompt.tokens() > kMostContext) return;
    input.pictures.push_back(resized(picture, size.width, size.height, Resampling::bicubic));
  }

  void add(TowerInput input, Size size, int token, PromptWriter& prompt) const {
    const int across = size.width / settings_.token_side();
    prompt.add_tokens({&settings_.opening_token, 1});
    prompt.add_media(std::move(input), token, across * (size.height / settings_.token_side()), across);
    prompt.add_tokens({&settings_.closing_token, 1});
  }

  QwenSettings settings_;
  QwenTower tower_;
  mutable std::once_flag mentioned_;
};

Config with_default(const Config& config, const std::string& key, float value) {
  return config.spelling(key) ? config : config.with(key, value);
}

// Some releases of Transformers 5 save a fine-tune with the decoder's prefix repeated, and before the tower's too.
Checkpoint with_published_names(Checkpoint checkpoint) {
  constexpr std::string_view kRoot = "model.";
  constexpr std::string_view kExtra = "language_model.";
  for (auto& [stored_name, tensor] : std::exchange(checkpoint.tensors, {})) {
    std::string name = stored_name;
    while (name.starts_with("model.language_model.language_model.") ||
           name.starts_with("model.language_model.visual.")) {
      name.erase(kRoot.size(), kExtra.size());
    }
    checkpoint.tensors.emplace(std::move(name), std::move(tensor));
  }
  return checkpoint;
}

LlamaPlace place_of(const Config& config, const Config& text) {
  constexpr std::string_view kTied = "tie_word_embeddings";
  return {.kind = LlamaKind::qwen3,
          .prefix = "model.language_model.",
          .tied = config.find<bool>(kTied).value_or(text.find<bool>(kTied).value_or(false))};
}

Senses read_senses(const Checkpoint& checkpoint, const Config& text, Precision precision, Weights& weights) {
  if (!text.section("rope_scaling").spelling("mrope_section") &&
      !text.section("rope_parameters").spelling("mrope_section")) {
    refuse(text, "RoPE with no mrope_section");
  }
  return {.vision = std::make_unique<QwenVision>(checkpoint, text.size("hidden_size", 16384), precision, weights)};
}

}  // namespace

std::unique_ptr<Model> load_qwen3_vl(const Checkpoint& checkpoint, const Device& device, const Precisions& precisions) {
  const Config text = with_default(checkpoint.config.section("text_config"), "rope_theta", 500'000);
  return load_chat_model(with_published_names(checkpoint), device, [&](Weights& weights) {
    Senses senses = read_senses(checkpoint, text, precisions.encoder, weights);
    return read_llama(text, place_of(checkpoint.config, text), precisions.decoder, std::move(senses), weights);
  });
}

std::unique_ptr<Model> load_qwen3_5(const Checkpoint& checkpoint, const Device& device, const Precisions& precisions) {
  const Config& config = checkpoint.config;
  const bool sees = config.find<std::string>("model_type") == "qwen3_5";
  const Config text = with_default(config.spelling("text_config") ? config.section("text_config") : config,
                                   "partial_rotary_factor", 0.25);
  LlamaPlace place = place_of(config, text);
  if (!sees && checkpoint.tensors.contains("model.norm.weight")) place.prefix = "model.";
  return load_chat_model(with_published_names(checkpoint), device, [&](Weights& weights) {
    Senses senses = sees ? read_senses(checkpoint, text, precisions.encoder, weights) : Senses();
    return read_hybrid(text, place, precisions.decoder, std::move(senses), weights);
  });
}

}  // namespace headrace::decoder
