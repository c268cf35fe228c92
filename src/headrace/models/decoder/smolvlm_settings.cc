#include "headrace/models/decoder/smolvlm_settings.h"

#include <algorithm>
#include <climits>

#include "headrace/models/decoder/processor_config.h"

namespace headrace::decoder {
namespace {

constexpr int kLongestEdge = 4096;
// Transformers' defaults, which checkpoints leave out.
constexpr int kUsualSide = 364;
constexpr int kUsualEdge = 4 * kUsualSide;

int edge_or(const Config& config, std::string_view key, int usual) {
  return config.spelling(key) ? config.section(key).size("longest_edge", kLongestEdge) : usual;
}

void check_processor(const Config& processor, const SmolVlmSettings& settings) {
  require_plain_steps(processor, Resampling::lanczos);
  require(edge_or(processor, "max_image_size", kUsualSide) == settings.side, processor,
          fmt::format("a max_image_size other than the tower's image_size of {}", settings.side));
  require(in_bytes(processor, "image_mean") == settings.mean && in_bytes(processor, "image_std") == settings.deviation,
          processor, "another image_mean or image_std for video than for stills");
  require(std::ranges::min(settings.deviation) > 0, processor, "an image_std that is not above 0");
}

Activation activation_of(const Config& tower) {
  const std::string name = tower.find<std::string>("hidden_act").value_or("gelu_pytorch_tanh");
  require(name == "gelu_pytorch_tanh" || name == "gelu", tower,
          fmt::format("the hidden_act \"{}\" in its tower", name));
  return name == "gelu" ? Activation::gelu : Activation::gelu_tanh;
}

}  // namespace

SmolVlmSettings::SmolVlmSettings(const Checkpoint& checkpoint) {
  const Config& config = checkpoint.config;
  const Config tower = config.section("vision_config");
  side = size_or(tower, "image_size", 224, kLongestEdge);
  patch = size_or(tower, "patch_size", 32, side);
  shuffle = size_or(config, "scale_factor", 2, 16);
  width = size_or(tower, "hidden_size", 1152, 8192);
  hidden = size_or(tower, "intermediate_size", 3072, 32768);
  layers = size_or(tower, "num_hidden_layers", 12, 256);
  heads = size_or(tower, "num_attention_heads", 16, 256);
  epsilon = tower.find<float>("layer_norm_eps").value_or(1e-6F);
  activation = activation_of(tower);
  picture_token = config.size("image_token_id", 1 << 24);
  context_tokens = size_or(config.section("text_config"), "max_position_embeddings", INT_MAX, INT_MAX);
  require(tower.find<int>("num_channels").value_or(3) == 3, config, "a num_channels other than 3");
  require(width % kWidthMultiple == 0 && width % heads == 0, config,
          fmt::format("a tower whose hidden_size is no multiple of {} and of its heads", kWidthMultiple));
  require(patches_across() > 0 && patches_across() % shuffle == 0, config,
          "a scale_factor that does not divide a row of patches");
  const Config all = Config::if_present(checkpoint.folder / "processor_config.json");
  require(all.find<int>("image_seq_len").value_or(picture_tokens()) == picture_tokens(), all,
          fmt::format("an image_seq_len other than the tower's {}", picture_tokens()));

  const Config stills = processor_config(checkpoint.folder, "image_processor", "preprocessor_config.json");
  const Config video = processor_config(checkpoint.folder, "video_processor", "video_preprocessor_config.json");
  mean = in_bytes(stills, "image_mean");
  deviation = in_bytes(stills, "image_std");
  check_processor(stills, *this);
  check_processor(video, *this);
  still_edge = edge_or(stills, "size", kUsualEdge);
  tiles = stills.find<bool>("do_image_splitting").value_or(true);

  // In Transformers, "size" wins over the video_size of video_sampling, whose other two keys win over their namesakes.
  constexpr int kMostFrames = 1 << 16;
  const Config sampling = video.section("video_sampling");
  frame_edge = edge_or(video, "size", edge_or(sampling, "video_size", kUsualEdge));
  frames.max_frames =
      size_or(sampling, "max_frames", size_or(video, "num_frames", frames.max_frames, kMostFrames), kMostFrames);
  frames.fps = sampling.find<float>("fps").value_or(video.find<float>("fps").value_or(frames.fps));
  require(frames.fps > 0, video, "an fps that is not above 0");
}

}  // namespace headrace::decoder
