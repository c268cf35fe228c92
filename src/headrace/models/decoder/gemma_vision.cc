// How Gemma 4 is shown stills and video.

#include <algorithm>
#include <cmath>

#include "headrace/models/decoder/gemma.h"
#include "headrace/models/decoder/gemma_parts.h"
#include "headrace/models/decoder/gemma_tower.h"
#include "headrace/models/decoder/processor_config.h"

namespace headrace::decoder {
namespace {

class GemmaVision final : public Vision {
 public:
  GemmaVision(const Checkpoint& checkpoint, int width, Precision precision, Weights& weights)
      : tower_(checkpoint.config.section("vision_config"), width, precision, weights),
        tokens_(checkpoint.config),
        context_(std::min(kMostContext, size_or(text_config_of(checkpoint.config), "max_position_embeddings",
                                                kMostContext, 1 << 30))) {
    const Config video = processor_config(checkpoint.folder, "video_processor", "video_preprocessor_config.json");
    still_tokens_ = budget_of(processor_config(checkpoint.folder, "image_processor", "preprocessor_config.json"), 280);
    frame_tokens_ = budget_of(video, 70);
    // Transformers takes that many frames of any video. A short one has little to show in so many.
    frames_ = {.fps = 1, .max_frames = size_or(video, "num_frames", 32, 1 << 16), .min_frames = 4};
  }

  [[nodiscard]] FrameChoice usual_frames() const override { return frames_; }

  // Without tiles, a still gets as few tokens as a frame does.
  void show(const Picture& still, Detail detail, PromptWriter& prompt) const override {
    add(still, detail.tiles ? still_tokens_ : std::min(still_tokens_, frame_tokens_), tokens_.image, prompt);
  }

  void show(Frames& video, Detail /*detail*/, PromptWriter& prompt) const override {
    for (const char* gap = ""; const std::optional<Frame> frame = video.next(); gap = " ") {
      // Rounded down, but not for an error in the last bits.
      const auto second = static_cast<int64_t>(std::min(frame->seconds + 1e-6, 1e15));
      prompt.add_text(fmt::format("{}{:02}:{:02} ", gap, second / 60, second % 60));
      add(frame->picture, frame_tokens_, tokens_.video, prompt);
    }
  }

  Tensor encode(Step& step, std::span<const Picture> pictures) const override {
    return tower_.encode(step, pictures[0]);
  }

 private:
  // The most tokens for one picture.
  [[nodiscard]] int budget_of(const Config& processor, int usual) const {
    require_resize_and_rescale(processor, Resampling::bicubic);
    const auto is_all = [&](std::string_view key, float value) {
      const auto values = processor.find<std::vector<float>>(key).value_or(std::vector<float>());
      return std::ranges::count(values, value) == std::ssize(values);
    };
    require(processor.find<bool>("do_normalize") == false || (is_all("image_mean", 0) && is_all("image_std", 1)),
            processor, "an image_mean other than 0 or an image_std other than 1");
    require(size_or(processor, "patch_size", 16, 64) == tower_.patch() &&
                size_or(processor, "pooling_kernel_size", 3, 8) == tower_.pool(),
            processor, "a patch_size or pooling_kernel_size other than the tower's");
    const int budget = size_or(processor, "max_soft_tokens", usual, 4096);
    require(budget * tower_.pool() <= tower_.most_patches_across(), processor,
            "more max_soft_tokens than the tower has positions for");
    return budget;
  }

  // A picture grows or shrinks to fill its budget, in its own proportions as far as whole squares allow.
  void add(const Picture& picture, int budget, int token, PromptWriter& prompt) const {
    const int side = tower_.patch() * tower_.pool();
    const double area = static_cast<double>(picture.width) * picture.height;
    const double factor = std::sqrt(static_cast<double>(budget) * side * side / area);
    int across = static_cast<int>(factor * picture.width / side);
    int down = static_cast<int>(factor * picture.height / side);
    if (down == 0) across = std::min(picture.width / picture.height, budget);
    if (across == 0) down = std::min(picture.height / picture.width, budget);
    across = std::max(across, 1);
    down = std::max(down, 1);

    prompt.add_tokens({&tokens_.image_start, 1});
    // A prompt past the context is refused, so further pictures are only counted, to say by how much.
    const bool fits = prompt.tokens() <= context_;
    prompt.add_picture(fits ? resized(picture, across * side, down * side, Resampling::bicubic) : Picture(), token,
                       across * down);
    prompt.add_tokens({&tokens_.image_end, 1});
  }

  GemmaTower tower_;
  GemmaTokens tokens_;
  int context_;
  int still_tokens_;
  int frame_tokens_;
  FrameChoice frames_;
};

}  // namespace

std::unique_ptr<Vision> read_gemma_vision(const Checkpoint& checkpoint, int width, Precision precision,
                                          Weights& weights) {
  return std::make_unique<GemmaVision>(checkpoint, width, precision, weights);
}

}  // namespace headrace::decoder
