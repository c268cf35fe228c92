#include "media/films.h"

namespace headrace {
namespace {

using testing::ElementsAre;

void expect_orange(const Picture& picture, int tolerance) {
  const std::array<int, 3> found = colour_at(picture, 40, 26);
  for (int c = 0; c < 3; ++c) EXPECT_NEAR(found[c], kOrange[c], tolerance);
}

Picture still_in(const Media& media) {
  const Visual visual = open_visual(media, {});
  if (!visual.still) throw Error("{} is a video", media.name);
  return *visual.still;
}

TEST_F(Films, ATurnedOrMirroredClipGivesTheFramesOfAnUprightCopy) {
  shoot(12, "-c:v png flat.mov");
  const auto turns = {"-display_rotation 90",
                      "-display_rotation 180",
                      "-display_rotation 270",
                      "-display_hflip",
                      "-display_vflip",
                      "-display_rotation 90 -display_hflip",
                      "-display_rotation 90 -display_vflip"};
  for (const std::string turn : turns) {
    ffmpeg(turn + " -i flat.mov -c copy turned.mov -c:v png upright.mov");
    const Picture found = watch(file("turned.mov"), {.fps = 2}).pictures.at(1);
    const Picture upright = watch(file("upright.mov"), {.fps = 2}).pictures.at(1);
    EXPECT_EQ(found.width, upright.width) << turn;
    EXPECT_TRUE(found.rgb == upright.rgb) << turn;
    EXPECT_FALSE(found.rgb == numbered_picture(11).rgb) << turn;
  }
}

TEST_F(Films, NarrowPixelsAreMadeSquare) {
  shoot(6, "-vf scale=48:32,setsar=2 -c:v mpeg4 -q:v 2 a.mp4");
  ffmpeg("-display_rotation 90 -i a.mp4 -c copy turned.mp4");
  const Seen seen = watch(file("a.mp4"), kEveryFrame);
  EXPECT_EQ(seen.pictures.at(0).width, kFilmWidth);
  EXPECT_EQ(seen.numbers(), (std::vector{0, 1, 2, 3, 4, 5}));
  EXPECT_THAT(watch(file("turned.mp4")).pictures.at(0),
              testing::FieldsAre(kFilmHeight, kFilmWidth, testing::_, testing::_));
}

TEST_F(Films, EveryMatrixRangeAndDepthGivesTheSameColours) {
  const auto as = [](const std::string& name, const std::string& colours, const std::string& pixels) {
    return fmt::format("-vf scale={},format={} -c:v ffv1 {}.mkv ", colours, pixels, name);
  };
  shoot(2, as("plain", "out_color_matrix=bt601", "yuv420p") + as("hd", "out_color_matrix=bt709", "yuv420p") +
               as("full", "out_color_matrix=bt709:out_range=pc", "yuv420p") +
               as("deep", "out_color_matrix=bt2020", "yuv422p10le"));
  for (const Media& media :
       {file("plain.mkv"), file("hd.mkv"), file("full.mkv"), file("deep.mkv"), stored("ten_bit.mp4")}) {
    SCOPED_TRACE(media.name);
    expect_orange(watch(media).pictures.at(0), 4);
  }
}

TEST_F(Films, HighDynamicRangeIsBroughtBackToOrdinaryColours) {
  // The orange, as FFmpeg's scale filter turns it from BT.709 into each curve, which takes it seconds.
  using Deep = std::array<uint16_t, 3>;
  for (const auto& [curve, orange] :
       {std::pair("smpte2084", Deep{31208, 21231, 14574}), {"arib-std-b67", Deep{39686, 17754, 8968}}}) {
    SCOPED_TRACE(curve);
    std::string bytes;
    for (int i = 0; i < kFilmWidth * kFilmHeight; ++i)
      bytes += raw(i < 8 * kFilmWidth ? Deep{65535, 65535, 65535} : orange);
    write("a.rgb", bytes);
    ffmpeg(
        fmt::format("-f rawvideo -pixel_format rgb48le -video_size 96x32 -i a.rgb -vf scale=out_color_matrix=bt2020,"
                    "format=yuv420p10le,setparams=color_trc={}:color_primaries=bt2020 -c:v ffv1 a.mkv",
                    curve));
    const Picture picture = watch(file("a.mkv")).pictures.at(0);
    expect_orange(picture, 8);
    EXPECT_THAT(colour_at(picture, 2, 2), testing::Each(testing::Gt(245)));
  }
}

TEST_F(Films, AnImageFileIsAStillWhateverItsName) {
  shoot(6, "-vf 'select=eq(n\\,5)' -frames:v 1 a.png");
  ffmpeg("-i a.png a.bmp a.tiff -lossless 1 a.webp -q:v 2 a.jpg a.gif -cpu-used 8 -pix_fmt yuv420p a.avif");
  for (const std::string name : {"a.png", "a.bmp", "a.tiff", "a.webp"}) {
    EXPECT_TRUE(still_in(file(name)).rgb == numbered_picture(5).rgb) << name;
  }
  for (const std::string name : {"a.png", "a.jpg", "a.gif", "a.avif", "a.webp"}) {
    for (const std::string label : {"upload", "wrong %d.JPG"}) {
      EXPECT_EQ(number_in(still_in(in_memory(bytes_of(name), label))), 5) << name << " as " << label;
    }
  }
  expect_orange(still_in(file("a.jpg")), 3);
  // Phones add previews and gain maps.
  EXPECT_EQ(number_in(still_in(in_memory(bytes_of("a.jpg") + bytes_of("a.jpg")))), 5);
}

TEST_F(Films, APhotoIsTurnedAsItsExifSays) {
  shoot(1, "-q:v 2 a.jpg");
  const std::string jpeg = bytes_of("a.jpg");
  const Picture plain = still_in(file("a.jpg"));
  // One entry: orientation 6, which means that the first row is the right-hand side.
  const std::string exif = std::string(
                               "\xff\xe1\0\x22"
                               "Exif\0\0II*\0",
                               14) +
                           raw<uint32_t>(8) + raw<uint16_t>(1) + raw<uint16_t>(0x112) + raw<uint16_t>(3) +
                           raw<uint32_t>(1) + raw<uint32_t>(6) + raw<uint32_t>(0);
  const Picture turned = still_in(in_memory(jpeg.substr(0, 2) + exif + jpeg.substr(2)));
  ASSERT_EQ(turned.width, kFilmHeight);
  for (int y = 0; y < kFilmHeight; ++y) EXPECT_EQ(colour_at(turned, kFilmHeight - 1 - y, 9), colour_at(plain, 9, y));
}

TEST_F(Films, WhatIsTransparentLiesOnWhite) {
  write("a.rgba", std::string("\x10\x20\x30\xff"
                              "\x10\x20\x30\x00"
                              "\x00\x64\xff\x33",
                              12));
  ffmpeg("-f rawvideo -pixel_format rgba -video_size 3x1 -i a.rgba a.png");
  EXPECT_THAT(still_in(file("a.png")).rgb, ElementsAre(0x10, 0x20, 0x30, 255, 255, 255, 204, 224, 255));
}

TEST_F(Films, ACutStillIsRefused) {
  ffmpeg("-f lavfi -i testsrc2 -frames:v 1 a.jpg -frames:v 1 a.png");
  for (const std::string name : {"a.jpg", "a.png"}) {
    const Media cut = in_memory(bytes_of(name).substr(0, bytes_of(name).size() / 2), name);
    EXPECT_THAT([&] { still_in(cut); }, refuses("cut or damaged")) << name;
  }
}

TEST_F(Films, APictureOfTooManyPixelsIsRefusedByItsHeader) {
  ffmpeg("-f lavfi -i testsrc2 -frames:v 1 a.jpg");
  std::string bytes = bytes_of("a.jpg");
  bytes.replace(bytes.find("\xff\xc0") + 5, 4, "\x23\x28\x2e\xe0");
  bytes.insert(bytes.size() - 2, 1 << 20, '\0');  // or FFmpeg sees that there are too few bytes for such a picture
  EXPECT_THAT([&] { still_in(in_memory(bytes)); }, refuses("12000 by 9000 pixels, and the limit is 67 million"));
}

}  // namespace
}  // namespace headrace
