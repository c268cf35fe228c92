#include <gmock/gmock.h>

#include <algorithm>
#include <functional>
#include <numeric>

#include "checkpoint/model_folder.h"
#include "features/noise.h"
#include "headrace/base/error.h"
#include "headrace/checkpoint/weights.h"
#include "headrace/kernels/cpu/cpu_device.h"
#include "headrace/models/decoder/senses.h"

namespace headrace::decoder {
namespace {

using testing::StartsWith;
using Numbers = std::vector<int>;

// A token for each byte, and then one for each mark that is asked for.
class Spelling final : public Tokenizer {
 public:
  [[nodiscard]] std::vector<int> encode(std::string_view text) const override { return {text.begin(), text.end()}; }
  [[nodiscard]] std::string decode(std::span<const int> tokens) const override {
    std::string text;
    for (const int token : tokens) text += token < 256 ? std::string(1, static_cast<char>(token)) : marks_[token - 256];
    return text;
  }
  [[nodiscard]] std::string_view bytes(int /*token*/) const override { return {}; }
  [[nodiscard]] std::optional<int> special(std::string_view name) const override {
    marks_.emplace_back(name);
    return 255 + marks_.size();
  }
  [[nodiscard]] std::string_view special_name(int /*token*/) const override { return {}; }

 private:
  mutable std::vector<std::string> marks_ = {"<image>"};
};

class NoisyFrames final : public Frames {
 public:
  NoisyFrames(std::vector<double> times, double seconds) : times_(std::move(times)), seconds_(seconds) {}

  std::optional<Frame> next() override {
    if (given_ == times_.size()) return std::nullopt;
    const size_t at = given_++;
    return Frame{noisy_picture(at, 64, 35), times_[at]};
  }
  [[nodiscard]] double duration() const override { return seconds_; }

 private:
  std::vector<double> times_;
  double seconds_;
  size_t given_ = 0;
};

class SmolVlmVision : public testing::Test {
 protected:
  SmolVlmVision() {
    std::vector<TestTensor> tensors;
    for (const auto& [name, tensor] : expected_.sections("tensors")) {
      const Numbers shape = *tensor.find<Numbers>("shape");
      const int count = std::reduce(shape.begin(), shape.end(), 1, std::multiplies());
      tensors.push_back({name, shape, noise(*tensor.find<int>("seed"), count, *tensor.find<float>("scale"))});
    }
    folder_.write("model.safetensors", safetensors_of(tensors));
    folder_.write("config.json", *expected_.find<std::string>("config"));
    folder_.write("preprocessor_config.json", processor_with(""));
  }

  // `more` starts with a comma.
  [[nodiscard]] std::string processor_with(const std::string& more) const {
    std::string json = *expected_.find<std::string>("processor");
    return json.insert(json.size() - 1, more);
  }

  const Vision& load(Precision precision = Precision::fp32) {
    const Checkpoint checkpoint(folder_.path());
    loaded_ = load_weights(checkpoint, *device_,
                           [&](Weights& weights) { vision_ = read_smolvlm(checkpoint, 16, precision, weights); });
    return *vision_;
  }

  void expect_prompt(const Config& expected) {
    const Prompt prompt = writer_.take();
    EXPECT_EQ(spelling_.decode(prompt.tokens), expected.find<std::string>("prompt"));
    Numbers checksums;
    for (const PlacedMedia& placed : prompt.media) checksums.push_back(checksum(placed.input.pictures[0]));
    EXPECT_EQ(checksums, expected.find<Numbers>("checksums"));
  }

  std::vector<float> rows_at(Precision precision) {
    load(precision).show(noisy_picture(2, 90, 50), {.tiles = false}, writer_);
    ThreadPool alone(1, 0);
    const std::unique_ptr<Step> step = device_->make_step(alone, 0);
    const auto scope = step->scope();
    return step->download(vision_->encode(*step, writer_.take().media.at(0).input.pictures));
  }

  const Config expected_{HEADRACE_SOURCE_DIR "/tests/expected/random_smolvlm_tower.json"};
  ModelFolder folder_;
  std::unique_ptr<Device> device_ = make_cpu_device();
  LoadedWeights loaded_;
  std::unique_ptr<Vision> vision_;
  Spelling spelling_;
  PromptWriter writer_{spelling_};
};

TEST_F(SmolVlmVision, StillsGetTransformersTilesAndMarks) {
  const Vision& vision = load();
  const auto stills = expected_.sections("stills");
  ASSERT_EQ(stills.size(), 4);
  for (const auto& [name, still] : stills) {
    SCOPED_TRACE(name);
    const Numbers size = *still.find<Numbers>("size");
    vision.show(noisy_picture(2, size[0], size[1]), {*still.find<bool>("tiles")}, writer_);
    expect_prompt(still);
  }
}

TEST_F(SmolVlmVision, VideoGetsTransformersFramesAndLabels) {
  NoisyFrames video({0, 59.9, 6001}, 6002.7);
  load().show(video, {}, writer_);
  expect_prompt(expected_.section("video"));
}

TEST_F(SmolVlmVision, AVideosCountAndLengthAreSpelledAsInTransformers) {
  const Vision& vision = load();
  const auto openings = expected_.sections("openings");
  ASSERT_EQ(openings.size(), 8);
  for (const auto& [count, opening] : openings) {
    NoisyFrames video(std::vector<double>(std::stoi(count)), *opening.find<int>("seconds"));
    vision.show(video, {}, writer_);
    EXPECT_THAT(spelling_.decode(writer_.take().tokens), StartsWith(*opening.find<std::string>("line") + "\n"));
  }
}

TEST_F(SmolVlmVision, FramesPastTheContextAreCountedButHoldNoMemory) {
  std::string config = *expected_.find<std::string>("config");
  const auto shown = [&] {
    NoisyFrames video({0, 59.9, 6001}, 6002.7);
    load().show(video, {}, writer_);
    return writer_.take();
  };
  const std::string context = "\"max_position_embeddings\":" + std::to_string(shown().media.at(1).first_position) + ",";
  folder_.write("config.json", config.insert(config.find("\"vocab_size"), context));
  const Prompt prompt = shown();
  EXPECT_EQ(spelling_.decode(prompt.tokens), expected_.section("video").find<std::string>("prompt"));
  EXPECT_FALSE(prompt.media.at(1).input.pictures[0].rgb.empty());
  EXPECT_TRUE(prompt.media.at(2).input.pictures[0].rgb.empty());
}

TEST_F(SmolVlmVision, TheTowerGivesTransformersRows) {
  const std::vector<float> rows = *expected_.find<std::vector<float>>("rows");
  EXPECT_THAT(rows_at(Precision::fp32), testing::Pointwise(testing::FloatNear(1e-4F), rows));
  // Rounding to 7 or 8 bits in ten layers leaves a few percent.
  const float largest = std::ranges::max(rows);
  EXPECT_THAT(rows_at(Precision::int8), testing::Pointwise(testing::FloatNear(0.05F * largest), rows));
}

MATCHER_P2(chooses, fps, most, "") { return arg.fps == fps && arg.max_frames == most; }

TEST_F(SmolVlmVision, TheUsualFramesComeFromEachLayoutOfConfigs) {
  EXPECT_THAT(load().usual_frames(), chooses(1, 64));
  folder_.write("preprocessor_config.json", processor_with(R"(,"video_sampling":{"fps":2,"max_frames":10})"));
  EXPECT_THAT(load().usual_frames(), chooses(2, 10));
  folder_.write("video_preprocessor_config.json", processor_with(R"(,"fps":0.5,"num_frames":20)"));
  EXPECT_THAT(load().usual_frames(), chooses(0.5, 20));
  fs::remove(folder_.path() / "preprocessor_config.json");
  folder_.write("processor_config.json",
                fmt::format(R"({{"image_processor":{},"video_processor":{}}})", processor_with(""),
                            processor_with(R"(,"fps":3,"num_frames":30)")));
  EXPECT_THAT(load().usual_frames(), chooses(3, 30));
}

TEST_F(SmolVlmVision, ASettingThatWeDoNotImplementIsRefusedByName) {
  for (const auto& [key, value] : {std::pair("resample", "3"),
                                   {"do_resize", "false"},
                                   {"do_normalize", "false"},
                                   {"rescale_factor", "1"},
                                   {"max_image_size", R"({"longest_edge":80})"},
                                   {"image_mean", "[0,0,0]"},
                                   {"fps", "0"}}) {
    folder_.write("video_preprocessor_config.json", processor_with(fmt::format(R"(,"{}":{})", key, value)));
    EXPECT_THAT([&] { load(); }, testing::ThrowsMessage<UsageError>(testing::HasSubstr(key)));
  }
}

}  // namespace
}  // namespace headrace::decoder
