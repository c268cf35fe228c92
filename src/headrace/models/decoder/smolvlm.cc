// How SmolVLM2 is shown stills and video. Sizes are rounded and prompts are worded exactly as in its training.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "headrace/features/resize.h"
#include "headrace/models/decoder/senses.h"
#include "headrace/models/decoder/smolvlm_tower.h"

namespace headrace::decoder {
namespace {

constexpr std::string_view kBorder = "<fake_token_around_image>";

// As num2words spells it: "one thousand, two hundred and thirty-four".
std::string in_words(size_t number) {
  constexpr std::array kSmall = {"zero",     "one",     "two",     "three",     "four",     "five",    "six",
                                 "seven",    "eight",   "nine",    "ten",       "eleven",   "twelve",  "thirteen",
                                 "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen"};
  constexpr std::array kTens = {"twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"};
  if (number < 20) return kSmall[number];
  if (number < 100) return kTens[number / 10 - 2] + (number % 10 == 0 ? "" : "-" + in_words(number % 10));
  const size_t unit = number < 1000 ? 100 : 1000;
  const size_t rest = number % unit;
  std::string words = in_words(number / unit) + (unit == 100 ? " hundred" : " thousand");
  if (rest > 0) words += (rest < 100 ? " and " : ", ") + in_words(rest);
  return words;
}

// Rounded down, but not for an error in the last bits.
int64_t whole_seconds(double seconds) { return static_cast<int64_t>(std::min(seconds + 1e-6, 1e15)); }

// As Python prints a timedelta.
std::string length_of(int64_t seconds) {
  const int64_t days = seconds / 86'400;
  const std::string lead = days == 0 ? "" : fmt::format("{} day{}, ", days, days == 1 ? "" : "s");
  return fmt::format("{}{}:{:02}:{:02}", lead, seconds / 3600 % 24, seconds / 60 % 60, seconds % 60);
}

// In the picture's proportions. `round` adjusts the shorter edge.
Picture with_longer_edge(const Picture& picture, int edge, FunctionRef<int(int)> round) {
  const double shape = static_cast<double>(picture.width) / picture.height;
  const auto shorter = [&](double exact) { return round(static_cast<int>(exact)); };
  return shape >= 1 ? resized(picture, edge, shorter(edge / shape)) : resized(picture, shorter(edge * shape), edge);
}

Picture fitted(const Picture& picture, int edge) {
  return with_longer_edge(picture, edge, [](int shorter) { return std::max(round_up(shorter, 2), 1); });
}

Picture in_whole_tiles(const Picture& picture, int side) {
  return with_longer_edge(picture, round_up(std::max(picture.width, picture.height), side),
                          [&](int shorter) { return round_up(std::max(shorter, 1), side); });
}

class SmolVlm final : public Vision {
 public:
  SmolVlm(const Checkpoint& checkpoint, int width, Precision precision, Weights& weights)
      : settings_(checkpoint), tower_(settings_, width, precision, weights) {}

  [[nodiscard]] FrameChoice usual_frames() const override { return settings_.frames; }

  void show(const Picture& still, Detail detail, PromptWriter& prompt) const override {
    Picture picture = fitted(still, settings_.still_edge);
    if (detail.tiles && settings_.tiles) {
      picture = in_whole_tiles(picture, settings_.side);
      if (std::max(picture.width, picture.height) > settings_.side) add_tiles(picture, prompt);
    }
    add_whole(squared(picture), prompt);
  }

  void show(Frames& video, Detail /*detail*/, PromptWriter& prompt) const override {
    // The prompt starts with the count, which is known only at the end.
    std::vector<Frame> frames;
    while (const std::optional<Frame> frame = video.next()) {
      // A prompt past the context is refused, so further frames are only counted, to say by how much.
      const bool fits = prompt.tokens() + std::ssize(frames) * settings_.picture_tokens() < settings_.context_tokens;
      frames.push_back({fits ? squared(fitted(frame->picture, settings_.frame_edge)) : Picture(), frame->seconds});
    }
    prompt.add_text(fmt::format("You are provided the following series of {} frames from a {} [H:MM:SS] video.\n",
                                in_words(frames.size()), length_of(whole_seconds(video.duration()))));
    for (Frame& frame : frames) {
      const int64_t second = whole_seconds(frame.seconds);
      prompt.add_text(fmt::format("\nFrame from {:02}:{:02}:", second / 60, second % 60));
      add_whole(std::move(frame.picture), prompt);
    }
    prompt.add_text("\n\n");
  }

  Tensor encode(Step& step, std::span<const Picture> pictures) const override {
    return tower_.encode(step, pictures[0]);
  }

 private:
  [[nodiscard]] Picture squared(const Picture& picture) const {
    return resized(picture, settings_.side, settings_.side);
  }

  void add(std::string_view mark, Picture square, PromptWriter& prompt) const {
    prompt.add_mark(kBorder);
    prompt.add_mark(mark);
    if (prompt.tokens() > settings_.context_tokens) square = {};
    prompt.add_picture(std::move(square), settings_.picture_token, settings_.picture_tokens());
  }

  void add_whole(Picture square, PromptWriter& prompt) const {
    add("<global-img>", std::move(square), prompt);
    prompt.add_mark(kBorder);
  }

  void add_tiles(const Picture& picture, PromptWriter& prompt) const {
    const int side = settings_.side;
    for (int row = 0; row < picture.height / side; ++row) {
      for (int col = 0; col < picture.width / side; ++col) {
        add(fmt::format("<row_{}_col_{}>", row + 1, col + 1), cropped(picture, col * side, row * side, side, side),
            prompt);
      }
      prompt.add_text("\n");
    }
    prompt.add_text("\n");
  }

  SmolVlmSettings settings_;
  SmolVlmTower tower_;
};

}  // namespace

std::unique_ptr<Vision> read_smolvlm(const Checkpoint& checkpoint, int width, Precision precision, Weights& weights) {
  return std::make_unique<SmolVlm>(checkpoint, width, precision, weights);
}

}  // namespace headrace::decoder
