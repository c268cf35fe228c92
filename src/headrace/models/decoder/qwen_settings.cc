#include "headrace/models/decoder/qwen_settings.h"

#include <algorithm>
#include <climits>
#include <cmath>

#include "headrace/models/decoder/processor_config.h"
#include "headrace/models/marlin.h"
#include "headrace/models/reading.h"

namespace headrace::decoder {
namespace {

constexpr int kMostStillPixels = 1 << 26;
constexpr int kMostFrames = 1 << 16;

// The usual ones are Transformers' defaults.
QwenSettings::Pixels pixels_of(const Config& processor, int usual_least, int usual_most, int limit) {
  if (!processor.spelling("size")) return {double(usual_least), double(usual_most)};
  const Config size = processor.section("size");
  return {double(size.size("shortest_edge", kMostStillPixels)), double(size.size("longest_edge", limit))};
}

void check_processor(const Config& processor, int usual_patch, const QwenSettings& settings) {
  require_plain_steps(processor, Resampling::bicubic);
  require(processor.find<int>("patch_size").value_or(usual_patch) == settings.patch &&
              processor.find<int>("temporal_patch_size").value_or(2) == settings.depth &&
              processor.find<int>("merge_size").value_or(2) == settings.merge,
          processor, "a patch_size, temporal_patch_size or merge_size other than the tower's");
  require(in_bytes(processor, "image_mean") == settings.mean && in_bytes(processor, "image_std") == settings.deviation,
          processor, "another image_mean or image_std for video than for stills");
}

void read_tower(const Config& tower, bool stacks, QwenSettings& settings) {
  settings.patch = size_or(tower, "patch_size", 16, 64);
  settings.depth = size_or(tower, "temporal_patch_size", 2, 8);
  settings.merge = size_or(tower, "spatial_merge_size", 2, 4);
  settings.width = size_or(tower, "hidden_size", 1152, 8192);
  settings.hidden = size_or(tower, "intermediate_size", 4304, 32768);
  settings.layers = size_or(tower, "depth", 27, 256);
  settings.heads = size_or(tower, "num_heads", 16, 256);
  settings.table_side = static_cast<int>(std::sqrt(size_or(tower, "num_position_embeddings", 2304, 1 << 20)));
  settings.activation = activation_named(tower.find<std::string>("hidden_act").value_or("gelu_pytorch_tanh"), tower);
  require(tower.find<int>("in_channels").value_or(3) == 3, tower, "an in_channels other than 3");
  require(settings.width % kWidthMultiple == 0 && settings.width % (4 * settings.heads) == 0, tower,
          fmt::format("a tower whose hidden_size is no multiple of {} and of four times its heads", kWidthMultiple));

  const Config rope = tower.section("rope_parameters");
  const std::string type = rope.find<std::string>("rope_type").value_or("axial");
  require(type == "axial" || type == "default", tower, fmt::format("RoPE of type {} in its tower", type));
  settings.theta = positive(rope, "rope_theta", positive(tower, "rope_theta", 10'000));

  std::vector<int>& deep = settings.deep_layers;
  deep = tower.find<std::vector<int>>("deepstack_visual_indexes")
             .value_or(stacks ? std::vector{8, 16, 24} : std::vector<int>());
  require(std::ranges::adjacent_find(deep, std::greater_equal()) == deep.end() &&
              (deep.empty() || (deep.front() >= 0 && deep.back() < settings.layers)),
          tower, "deepstack_visual_indexes that are not the tower's layers in rising order");
}

void read_video(const Config& video, QwenSettings& settings) {
  settings.video_pixels = pixels_of(video, 128 << 10, 768 << 10, INT_MAX);
  if (video.find<bool>("cap_pixels_per_frame") == true) {
    settings.capped_tokens = size_or(video, "max_video_tokens", 768, 1 << 16);
  }
  settings.frames = {.fps = positive(video, "fps", 2),
                     .max_frames = size_or(video, "max_frames", 768, kMostFrames),
                     .min_frames = size_or(video, "min_frames", 4, kMostFrames),
                     .rule = FrameRule::qwen};
  require(video.find<bool>("do_sample_frames").value_or(true), video, "do_sample_frames turned off");
  require(!video.spelling("num_frames"), video, "a num_frames");
}

}  // namespace

QwenSettings::QwenSettings(const Checkpoint& checkpoint, int decoder_width) : out_width(decoder_width) {
  const Config& config = checkpoint.config;
  read_tower(config.section("vision_config"), config.find<std::string>("model_type") == "qwen3_vl", *this);
  still_token = config.size("image_token_id", 1 << 24);
  video_token = config.size("video_token_id", 1 << 24);
  opening_token = config.size("vision_start_token_id", 1 << 24);
  closing_token = config.size("vision_end_token_id", 1 << 24);

  const Config stills = processor_config(checkpoint.folder, "image_processor", "preprocessor_config.json");
  const Config video = processor_config(checkpoint.folder, "video_processor", "video_preprocessor_config.json");
  require(stills.spelling("image_mean") && stills.spelling("image_std"), stills, "no image_mean or image_std");
  mean = in_bytes(stills, "image_mean");
  deviation = in_bytes(stills, "image_std");
  require(std::ranges::min(deviation) > 0, stills, "an image_std that is not above 0");
  check_processor(stills, 14, *this);
  check_processor(video, 16, *this);
  still_pixels = pixels_of(stills, 56 * 56, 28 * 28 * 1280, kMostStillPixels);
  if (stills.spelling("min_pixels")) still_pixels.least = stills.size("min_pixels", kMostStillPixels);
  if (stills.spelling("max_pixels")) still_pixels.most = stills.size("max_pixels", kMostStillPixels);
  read_video(video, *this);

  // Marlin's processor is its base model's, unchanged. These are the limits that its card says it was trained within.
  if (is_marlin(config)) {
    frame_pixels = 448 * 448;
    frames.max_frames = 240;
  }
}

}  // namespace headrace::decoder
