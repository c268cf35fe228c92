#include <numeric>
#include <sstream>

#include "media/films.h"

namespace headrace {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::Pointwise;

std::vector<int> range(int first, int count) {
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

void expect_labelled_by_time(const Seen& seen, double rate) {
  std::vector<double> times;
  for (const int number : seen.numbers()) times.push_back(number / rate);
  EXPECT_THAT(seen.video->times(), Pointwise(DoubleNear(0.001), times));
}

class ChosenFrames : public Films, public testing::WithParamInterface<FrameRule> {};
INSTANTIATE_TEST_SUITE_P(Rules, ChosenFrames, testing::Values(FrameRule::smolvlm, FrameRule::qwen));

TEST_P(ChosenFrames, AtAConstantRateAreThoseThatTransformersChooses) {
  const bool qwen = GetParam() == FrameRule::qwen;
  std::ifstream cases(fs::path(HEADRACE_SOURCE_DIR "/tests/expected") /
                      (qwen ? "qwen_frames.txt" : "frame_choices.txt"));
  int count = 0;
  for (std::string line; std::getline(cases, line); ++count) {
    SCOPED_TRACE(line);
    std::istringstream fields(line);
    int frames = 0;
    std::string rate;
    FrameChoice choice = {.min_frames = qwen ? 4 : 1, .rule = GetParam()};
    fields >> frames >> rate >> choice.fps >> choice.max_frames;
    const std::vector<int> expected(std::istream_iterator<int>(fields), {});
    const std::string name = std::to_string(frames);
    if (!fs::exists(folder_ / (name + ".mp4"))) {
      shoot(frames, fmt::format("-c:v libopenh264 -g 20 {0}.mp4 -c:v mpeg4 -bf 2 {0}.mkv", name), rate);
    }
    for (const char* extension : {".mp4", ".mkv"}) {
      const Seen seen = watch(file(name + extension), choice);
      EXPECT_EQ(seen.numbers(), expected) << extension;
      EXPECT_FALSE(seen.video->damaged());
    }
  }
  EXPECT_EQ(count, qwen ? 7 : 9);
}

TEST_F(Films, EveryContainerGivesTheSameFramesAndTimes) {
  stored("reordered.mp4");  // H.264 of 30 s, with B-frames that refer to each other and across keyframes
  ffmpeg(
      "-i reordered.mp4 -c copy a.mkv -c copy a.ts -c copy a.flv -c copy -movflags frag_keyframe parts.mp4 "
      "-c copy -live 1 live.mkv -c copy -output_ts_offset 500 late.mkv -c:v libopenh264 -g 24 a.avi "
      "-c:v mjpeg jpegs.avi -c:v libvpx -g 50 -deadline realtime a.webm -c:v mpeg2video -bf 2 -q:v 3 b.ts a.gif");
  for (const std::string name : {"reordered.mp4", "a.mkv", "a.ts", "a.flv", "parts.mp4", "live.mkv", "late.mkv",
                                 "a.avi", "jpegs.avi", "a.webm", "b.ts", "a.gif"}) {
    SCOPED_TRACE(name);
    const Seen few = watch(file(name), {.fps = 1, .max_frames = 3});
    EXPECT_THAT(few.numbers(), ElementsAre(10, 150, 290));
    EXPECT_DOUBLE_EQ(few.video->duration(), 30);
    expect_labelled_by_time(few, 10);
    EXPECT_FALSE(few.video->damaged());
    EXPECT_EQ(watch(file(name), kEveryFrame).numbers(), range(0, 300));

    const Seen late = watch(stretch(file(name), 23.8, 3));
    EXPECT_THAT(late.numbers(), ElementsAre(238, 252, 267));
    EXPECT_THAT(late.seconds, Pointwise(DoubleNear(0.001), {0.0, 1.4, 2.9}));
    EXPECT_DOUBLE_EQ(late.video->duration(), 3);
    EXPECT_DOUBLE_EQ(late.video->film_seconds(), 30);
    expect_labelled_by_time(late, 10);
    EXPECT_FALSE(late.video->damaged());
  }
}

TEST_F(Films, AFrameReachedBySkippingHasTheBytesOfOneDecodedInTurn) {
  for (const Media& media : {stored("reordered.mp4"), stored("ten_bit.mp4")}) {
    const Seen all = watch(media, kEveryFrame);
    for (int number = 0; number < 55; ++number) {
      const Seen one = watch(stretch(media, number / 10.0, 0.1));
      ASSERT_EQ(one.pictures.size(), 1);
      EXPECT_TRUE(one.pictures[0].rgb == all.pictures.at(number).rgb) << media.name << " " << number;
      EXPECT_FALSE(one.video->damaged()) << media.name << " " << number;
    }
  }
}

TEST_F(Films, WhatLiesBetweenTheChosenFramesIsNotDecoded) {
  shoot(3000, "-c:v libopenh264 -g 20 a.mp4");
  std::string bytes = bytes_of("a.mp4");
  const size_t frame_bytes = bytes.rfind("moov");
  std::fill_n(bytes.begin() + frame_bytes / 10, frame_bytes * 7 / 10, '\xff');
  const Seen ends = watch(in_memory(bytes), {.fps = 1, .max_frames = 2});
  EXPECT_THAT(ends.numbers(), ElementsAre(10, 2990));
  EXPECT_FALSE(ends.video->damaged());
  const Seen late = watch(stretch(in_memory(bytes), 290, 2));
  EXPECT_THAT(late.numbers(), ElementsAre(2900, 2919));
  EXPECT_FALSE(late.video->damaged());
  EXPECT_TRUE(watch(in_memory(bytes), {.fps = 1, .max_frames = 5}).video->damaged());
}

TEST_F(Films, StretchesEndToEndGiveEachFrameOnce) {
  shoot(100, "-c:v mpeg4 -bf 2 a.mkv", "30000/1001");
  std::vector<int> numbers;
  for (int second = 0; second < 4; ++second) {
    for (const int number : watch(stretch(file("a.mkv"), second, 1), kEveryFrame).numbers()) numbers.push_back(number);
  }
  EXPECT_EQ(numbers, range(0, 100));
  EXPECT_THAT(watch(stretch(file("a.mkv"), 3.33, 1)).numbers(), ElementsAre(99));
  EXPECT_THAT([&] { watch(stretch(file("a.mkv"), 4, 1)); }, refuses("a.mkv ends at 3.337 s"));
  EXPECT_THAT([&] { watch(stretch(file("a.mkv"), -1, 1)); }, refuses("not a time in seconds"));
}

TEST_F(Films, AtAVariableRateFramesAreChosenAndLabelledByTime) {
  // Twenty frames in two seconds, and then one a second.
  const std::string uneven =
      "-vf 'select=lt(n\\,20)+not(mod(n\\,10))+eq(n\\,99)' -fps_mode passthrough -c:v libopenh264";
  shoot(100, fmt::format("{0} a.mp4 {0} a.mkv", uneven));
  for (const std::string name : {"a.mp4", "a.mkv"}) {
    SCOPED_TRACE(name);
    const Seen seen = watch(file(name));
    EXPECT_THAT(seen.numbers(), ElementsAre(0, 11, 20, 30, 40, 50, 60, 70, 80, 99));
    expect_labelled_by_time(seen, 10);
    EXPECT_FALSE(seen.video->damaged());
    // A frame that stays on show is given once, even to a stretch that starts after it.
    const Seen held = watch(stretch(file(name), 5.5, 0.4), kEveryFrame);
    EXPECT_THAT(held.numbers(), ElementsAre(50));
    EXPECT_THAT(held.seconds, ElementsAre(0));
  }
}

TEST_F(Films, FramesThatAnEditListHidesAreNotShown) {
  stored("reordered.mp4");
  ffmpeg("-ss 26 -i reordered.mp4 -c copy trimmed.mp4");
  const Seen seen = watch(file("trimmed.mp4"), kEveryFrame);
  EXPECT_EQ(seen.numbers(), range(260, 40));
  EXPECT_DOUBLE_EQ(seen.seconds.front(), 0);
  EXPECT_FALSE(seen.video->damaged());
}

TEST_F(Films, WithoutAUsableClockFramesAreCounted) {
  shoot(100, "-c:v libopenh264 -g 20 a.ts -c:v libopenh264 -g 20 a.h264", "25");
  const Seen bare = watch(file("a.h264"));
  EXPECT_THAT(bare.numbers(), ElementsAre(0, 33, 66, 99));
  expect_labelled_by_time(bare, 25);
  const Seen joined = watch(in_memory(bytes_of("a.ts") + bytes_of("a.ts")), {.fps = 0.5});
  EXPECT_THAT(joined.numbers(), ElementsAre(0, 66, 32, 99));
  EXPECT_THAT(joined.seconds, Pointwise(DoubleNear(0.001), {0.0, 2.64, 5.28, 7.96}));
}

TEST_F(Films, OneFrameOrThreeAreStillAVideo) {
  shoot(3, "-c:v mpeg4 three.mp4 -c:v mpeg4 -frames:v 1 one.mp4 three.gif -f apng three.png");
  EXPECT_THAT(watch(file("one.mp4")).numbers(), ElementsAre(0));
  EXPECT_THAT(watch(file("three.mp4")).numbers(), ElementsAre(0));
  for (const std::string name : {"three.mp4", "three.gif", "three.png"}) {
    EXPECT_THAT(watch(file(name), kEveryFrame).numbers(), ElementsAre(0, 1, 2)) << name;
  }
}

TEST_F(Films, ASoundTrackIsNotedAndMayOutlastThePictures) {
  shoot(20, "-f lavfi -i sine=d=5 -c:v mpeg4 voiced.mp4 -c:v mpeg4 -c:a aac voiced.mkv -c:v mpeg4 -an silent.mp4");
  for (const std::string name : {"voiced.mp4", "voiced.mkv", "silent.mp4"}) {
    const Seen seen = watch(file(name));
    EXPECT_THAT(seen.numbers(), ElementsAre(0, 19)) << name;
    EXPECT_EQ(seen.video->has_sound(), name != "silent.mp4") << name;
    EXPECT_FALSE(seen.video->damaged()) << name;
  }
}

TEST_F(Films, ACutFilmGivesWhatIsLeftAndIsDamaged) {
  shoot(300, "-c:v mpeg4 -movflags faststart a.mp4 -c:v mpeg4 a.mkv -c:v mpeg4 a.avi");
  for (const std::string name : {"a.mp4", "a.mkv", "a.avi"}) {
    SCOPED_TRACE(name);
    const Media cut = in_memory(bytes_of(name).substr(0, bytes_of(name).size() / 2), name);
    const Seen seen = watch(cut, {.fps = 1, .max_frames = 4});
    ASSERT_EQ(seen.pictures.size(), 4);
    EXPECT_NEAR(seen.video->film_seconds(), 14, 4);
    expect_labelled_by_time(seen, 10);
    EXPECT_TRUE(seen.video->damaged());
    EXPECT_FALSE(watch(stretch(cut, 0, 5)).video->damaged());
  }
}

TEST_F(Films, ADamagedLastPacketCostsOnlyItsFrame) {
  shoot(30, "-c:v libopenh264 -movflags faststart a.mp4");
  const std::string bytes = bytes_of("a.mp4");
  const size_t last_bytes = static_cast<uint8_t>(bytes[bytes.find("stsz") + 16 + 4 * 30 - 1]);
  const std::string before = bytes.substr(0, bytes.size() - last_bytes);
  for (const std::string& damaged : {before + std::string(last_bytes, '\xff'), before + "?", before}) {
    const Seen seen = watch(in_memory(damaged));
    EXPECT_THAT(seen.numbers(), ElementsAre(0, 14, 28));
    EXPECT_TRUE(seen.video->damaged());
  }
}

TEST_F(Films, TheFramesDecideTheLengthWhateverTheHeaderSays) {
  shoot(100, "-c:v mpeg4 -write_crc32 0 a.mkv");
  for (const double milliseconds : {3000.0, 1e9}) {
    std::string bytes = bytes_of("a.mkv");
    const std::string stated = raw(milliseconds);
    std::copy(stated.rbegin(), stated.rend(), bytes.begin() + bytes.find("\x44\x89\x88") + 3);
    const Seen seen = watch(in_memory(bytes), {.fps = 0.2});
    EXPECT_THAT(seen.numbers(), ElementsAre(0, 99));
    EXPECT_EQ(seen.video->damaged(), milliseconds > 10'000);
  }
}

TEST_F(Films, WhatHoldsNoPicturesIsRefusedWithTheReason) {
  shoot(1, "-c:v mpeg4 a.ts cover.png");
  ffmpeg("-f lavfi -i sine=d=1 -i cover.png -map 0 -map 1 -c:v copy song.mp3 -map 0 sound.wav");
  EXPECT_THAT([&] { watch(file("song.mp3")); }, refuses("song.mp3 has no video, only cover art"));
  EXPECT_THAT([&] { watch(file("sound.wav")); }, refuses("sound.wav has no video"));
  EXPECT_THAT([&] { watch(write("a.mp4", "")); }, refuses("a.mp4 is empty"));
  EXPECT_THAT([&] { watch(write("list.mp4", "ffconcat version 1.0\nfile a.ts\n")); }, refuses("is a playlist"));
  std::string page;
  while (page.size() < 5000) page += "<html><body>404 Not Found</body></html>\n";
  for (const std::string name : {"page.mp4", "page.webm", "page.jpg", "page.png", "page.gif", "page.txt", "page"}) {
    EXPECT_THAT([&] { watch(write(name, page)); }, refuses(name));
  }
}

}  // namespace
}  // namespace headrace
