// How Gemma 4 hears: mels, two convolutions that each halve time and frequency, and the conformer.

#include <algorithm>
#include <utility>

#include "headrace/features/htk_mel.h"
#include "headrace/models/decoder/gemma.h"
#include "headrace/models/decoder/gemma_conformer.h"
#include "headrace/models/decoder/gemma_parts.h"
#include "headrace/models/decoder/processor_config.h"
#include "headrace/models/reading.h"

namespace headrace::decoder {
namespace {

constexpr int kTaps = 9;

constexpr int halved(int count) { return ceil_div(count, 2); }

int bins_of(const Checkpoint& checkpoint) {
  const Config extractor = processor_config(checkpoint.folder, "feature_extractor", "preprocessor_config.json");
  const std::initializer_list<std::pair<const char*, float>> fixed = {
      {"sampling_rate", 16'000}, {"frame_length_ms", 20},  {"frame_length", 320},
      {"hop_length_ms", 10},     {"hop_length", 160},      {"min_frequency", 0},
      {"max_frequency", 8000},   {"preemphasis", 0},       {"dither", 0},
      {"mel_floor", 0.001F},     {"input_scale_factor", 1}};
  for (const auto& [key, value] : fixed) require_value(extractor, key, value);
  for (const char* key : {"fft_overdrive", "per_bin_mean", "per_bin_stddev"}) {
    require(extractor.spelling(key).value_or("false") == "false", extractor, key);
  }
  return size_or(extractor, "feature_size", 128, 512);
}

// For each place of the output's times [first, end), the indexes of the 3 x 3 places that it reads in an input of
// `times` x `bins`, counted from the input's time `origin`. -1 outside the input.
std::vector<int> taps_of(int first, int end, int times, int bins, int origin) {
  std::vector<int> taps;
  taps.reserve(size_t{kTaps} * (end - first) * halved(bins));
  for (int time = 2 * first; time < 2 * end; time += 2) {
    for (int bin = 0; bin < bins; bin += 2) {
      for (int tap = 0; tap < kTaps; ++tap) {
        const int t = time + tap / 3 - 1;
        const int b = bin + tap % 3 - 1;
        taps.push_back(t < 0 || t >= times || b < 0 || b >= bins ? -1 : (t - origin) * bins + b);
      }
    }
  }
  return taps;
}

// Before the layer, its inputs pass a ReLU.
Linear rectified(Linear layer) {
  layer.input_bounds.low = 0;
  return layer;
}

struct Convolution {
  Convolution(Weights& weights, const std::string& name, int inputs, int outputs, float epsilon)
      : norm(weights.rms_norm(name + ".norm", outputs, epsilon)) {
    norm.bias = constant_row(weights, outputs, 0);  // which makes it a LayerNorm
    const auto make = [=](std::span<const float> stored) {
      std::vector<float> made(stored.size() + outputs);
      for (size_t at = 0; at < stored.size(); ++at) {
        const size_t channel = at / kTaps;
        made[(channel / inputs * kTaps + at % kTaps) * inputs + channel % inputs] = stored[at];
      }
      return made;
    };
    filters = weights.derived_linear("taps first", {kTaps * inputs, outputs, Precision::fp32}, make,
                                     {{name + ".conv.weight", {outputs, inputs, 3, 3}}});
  }

  // A row of `taps` has the channels of each tap in turn.
  Tensor apply(Step& step, const Tensor& taps) const {
    const Tensor y = step.linear(filters, taps, {});
    step.normalise(norm, y);
    return y;
  }

  Norm norm;
  Linear filters;
};

class GemmaHearing final : public Hearing {
 public:
  GemmaHearing(const Checkpoint& checkpoint, const Config& config, int decoder_width, Precision precision,
               Weights& weights)
      : bins_(bins_of(checkpoint)),
        width_(size_or(config, "hidden_size", 1024, 8192)),
        mel_(bins_),
        tokens_(checkpoint.config),
        conformer_(config, width_, precision, weights) {
    const float epsilon = positive(config, "rms_norm_eps", 1e-6F);
    const auto channels = config.find<std::vector<int>>("subsampling_conv_channels").value_or(std::vector{128, 32});
    if (channels.size() != 2) refuse(config, "other than two subsampling_conv_channels");
    const std::string stem = "model.audio_tower.subsample_conv_projection.";
    for (int i = 0; i < 2; ++i) {
      require_whole_vectors(channels[i], "subsampling_conv_channels", config);
      stem_.emplace_back(weights, fmt::format("{}layer{}", stem, i), i == 0 ? 1 : channels[0], channels[i], epsilon);
    }
    stem_[1].filters = rectified(stem_[1].filters);
    const Precision finer = at_least_int8(precision);
    stem_out_ = rectified(weights.linear({{stem + "input_proj_linear", false}},
                                         {halved(halved(bins_)) * channels[1], width_, Precision::fp32}));

    const int outputs = size_or(config, "output_proj_dims", 1536, 16384);
    require_whole_vectors(outputs, "output_proj_dims", config);
    output_ = weights.linear({{"model.audio_tower.output_proj"}}, {width_, outputs, finer});
    output_norm_ = unscaled_norm(weights, outputs, epsilon);
    projection_ = weights.linear({{"model.embed_audio.embedding_projection", false}}, {outputs, decoder_width, finer});
  }

  void play(std::span<const float> samples, PromptWriter& prompt) const override {
    Features sound = mel_.compute(samples);
    const int rows = halved(halved(static_cast<int>(sound.rows())));
    prompt.add_tokens({&tokens_.audio_start, 1});
    if (rows > 0) prompt.add_media({.sound = std::move(sound)}, tokens_.audio, rows);
    prompt.add_tokens({&tokens_.audio_end, 1});
  }

  Tensor encode(Step& step, const Features& sound) const override {
    // The taps of 30 s would take 110 MB at once.
    constexpr int kStretchRows = 16;
    const int rows = halved(halved(static_cast<int>(sound.rows())));
    const Tensor out = step.zeros(rows, projection_.outputs);
    const auto scope = step.scope();
    const Tensor joined = step.zeros(rows, stem_out_.inputs);
    for (int first = 0; first < rows; first += kStretchRows) {
      subsample(step, sound, first, joined.slice(first, std::min(kStretchRows, rows - first)));
    }
    const Tensor x = step.linear(stem_out_, joined, {});
    conformer_.apply(step, x);
    step.linear_add(projection_, step.linear(output_, x, {}), out, {.norm = &output_norm_});
    return out;
  }

 private:
  // `out` is for the tokens from `first` on.
  void subsample(Step& step, const Features& sound, int first, const Tensor& out) const {
    const auto scope = step.scope();
    const int frames = static_cast<int>(sound.rows());
    const int end = first + out.rows;
    const int origin = std::max(2 * first - 1, 0);
    const std::vector<int> taps = taps_of(origin, std::min(2 * end, halved(frames)), frames, bins_, 0);
    std::vector<float> mels(taps.size());
    std::ranges::transform(taps, mels.begin(), [&](int at) { return at < 0 ? 0 : sound.values[at]; });
    const Tensor once = stem_[0].apply(step, step.upload(mels, kTaps));
    const Tensor twice =
        stem_[1].apply(step, step.gather_rows(once, taps_of(first, end, halved(frames), halved(bins_), origin), kTaps));
    step.copy_rows(step.join_rows(twice, halved(halved(bins_))), out);
  }

  int bins_;
  int width_;
  HtkMel mel_;
  GemmaTokens tokens_;
  GemmaConformer conformer_;
  std::vector<Convolution> stem_;
  Linear stem_out_, output_;
  Norm output_norm_;
  Linear projection_;
};

}  // namespace

std::unique_ptr<Hearing> read_gemma_hearing(const Checkpoint& checkpoint, int width, Precision precision,
                                            Weights& weights) {
  return std::make_unique<GemmaHearing>(checkpoint, checkpoint.config.section("audio_config"), width, precision,
                                        weights);
}

}  // namespace headrace::decoder
