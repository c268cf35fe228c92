// The pure parts of reading a corpus: ids, braces, lines and the keys of tar samples.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>
#include <nlohmann/json.hpp>
#include <random>
#include <set>

#include "headrace/base/error.h"
#include "headrace/corpus/input/braces.h"
#include "headrace/corpus/input/ids.h"
#include "headrace/corpus/input/json_fields.h"
#include "headrace/corpus/input/lines.h"
#include "headrace/corpus/input/tar_keys.h"

namespace headrace {
namespace {

using testing::ElementsAre;

std::string random_text(std::mt19937& random, std::string_view alphabet, size_t longest) {
  std::string text(random() % (longest + 1), ' ');
  for (char& letter : text) letter = alphabet[random() % alphabet.size()];
  return text;
}

TEST(Ids, AreThoseThatPythonComputes) {
  EXPECT_EQ(shard_of("a", 7), 5);
  EXPECT_EQ(content_id({{"b", Blob{"abc"}}}), "a4c05a28112acd6d");
  // hashlib.sha1(json.dumps(row, sort_keys=True, ensure_ascii=False).encode()).hexdigest()[:16]
  EXPECT_EQ(content_id({{"text", "h\u00e9\"llo\n\x01"}, {"a", Scalar()}}), "39f9f4a9a7c0bae4");
  EXPECT_EQ(content_id({{"t", "Oak tool box, 1/2 ~"}}), "8af497b01589ed29");
  EXPECT_EQ(content_id({{"t", "a \"b\""}}), "b18fe50e448754ae");
  EXPECT_EQ(content_id({{"t", "a\\b"}}), "db896533fbc54bc3");
  EXPECT_EQ(content_id({{"t", "a\x7f"}}), "39cf60cdd4cbdbfb");
  EXPECT_EQ(content_id({{"t", "a\tb"}}), "d3dcfdd3a955c3b6");
  EXPECT_EQ(content_id({{"t", "47"}}), "0b1724728905680e");
}

TEST(Ids, EscapingGivesValidUtf8AndKeepsNamesApart) {
  EXPECT_EQ(escape_invalid_utf8("caf\xe9 caf\xc3\xa9 \xed\xa0\x80"), "caf\\xe9 caf\xc3\xa9 \\xed\\xa0\\x80");
  std::mt19937 random(1);
  std::set<std::string> names;
  std::set<std::string> ids;
  for (int round = 0; round < 5000; ++round) {
    const std::string name = random_text(random, "a\x80\xa9\xbf\xc0\xc3\xe2\xed\xf0\xf4\xff", 6);
    names.insert(name);
    EXPECT_NO_THROW(nlohmann::json(*ids.insert(escape_invalid_utf8(name)).first).dump());
  }
  EXPECT_EQ(ids.size(), names.size());
}

TEST(Braces, ExpandAsBashDoes) {
  EXPECT_THAT(expand_braces("s-{008..010}.tar"), ElementsAre("s-008.tar", "s-009.tar", "s-010.tar"));
  EXPECT_THAT(expand_braces("{10..8}"), ElementsAre("10", "9", "8"));
  EXPECT_THAT(expand_braces("{a,b{0..1},}x{c,d}"),
              ElementsAre("axc", "axd", "b0xc", "b0xd", "b1xc", "b1xd", "xc", "xd"));
  EXPECT_THAT(expand_braces("{x}{}{1..}{a,b"), ElementsAre("{x}{}{1..}{a,b"));
  EXPECT_THAT(expand_braces("{{a,b}}"), ElementsAre("{a}", "{b}"));
}

TEST(Braces, PastTheLimitsAreRefused) {
  EXPECT_THROW(expand_braces("{0..18446744073709551615}"), UsageError);
  EXPECT_THROW(expand_braces("{0..9999}{0..9999}"), UsageError);
  EXPECT_THROW(expand_braces(std::string(10'000, '{')), UsageError);
}

TEST(Braces, ExpandedTextHasNothingLeftToExpand) {
  std::mt19937 random(2);
  for (int round = 0; round < 5000; ++round) {
    const std::string pattern = random_text(random, "{{}},ab", 14);
    const std::vector<std::string> results = expand_braces(pattern);
    ASSERT_FALSE(results.empty()) << pattern;
    for (const std::string& result : results) EXPECT_THAT(expand_braces(result), ElementsAre(result)) << pattern;
  }
}

TEST(Lines, ComeBackWhateverEndsThemAndWhereverTheBufferDoes) {
  const fs::path path = fs::temp_directory_path() / fmt::format("headrace-lines-{:x}", std::random_device()());
  std::mt19937 random(3);
  for (const std::string_view ending : {"\n", "\r\n", "\r"}) {
    std::vector<std::string> written(200'000);
    for (std::string& line : written) line = random_text(random, "ab", 6);
    written[1000] = std::string(200'000, 'c');
    written.back() = "last";
    std::ofstream file(path, std::ios::binary);
    for (const std::string& line : written) file << line << (&line == &written.back() ? "" : ending);
    file.close();

    Lines lines(path, 4);
    for (const std::string& line : written) ASSERT_EQ(lines.next(), line.substr(0, 5));
    EXPECT_EQ(lines.next(), std::nullopt);
    EXPECT_EQ(lines.number(), 200'000);
  }
  fs::remove(path);
}

TEST(JsonFields, GiveTextForEveryKindOfValue) {
  const JsonFields fields = JsonFieldParser().parse(R"({"a": "\u00e9", "b": 1.5 , "c": NaN, "d": [1], "e": null})");
  EXPECT_THAT(fields.keys, ElementsAre("a", "b", "c", "d", "e"));
  EXPECT_THAT(fields.values, ElementsAre("\u00e9", "1.5", std::nullopt, "[1]", std::nullopt));
}

TEST(JsonFields, RefuseEveryCutAndAcceptWhateverAnotherParserDoes) {
  const std::string line = R"({"audio_filepath": "a\"}.wav", "x": {"y": [1, {}]}, "offset": 1.5})";
  JsonFieldParser parser;
  for (size_t size = 0; size < line.size(); ++size) EXPECT_THROW(parser.parse(line.substr(0, size)), RowError) << size;
  EXPECT_THROW(parser.parse(line + line), RowError);
  std::mt19937 random(4);
  for (int round = 0; round < 5000; ++round) {
    std::string changed = line;
    changed.replace(random() % line.size(), random() % 3, random_text(random, "{}[]\",:\\1 a", 2));
    try {
      const JsonFields fields = parser.parse(changed);
      EXPECT_EQ(fields.keys.size(), fields.values.size());
    } catch (const RowError&) {
      EXPECT_FALSE(nlohmann::json::accept(changed)) << changed;
    }
  }
}

// Each sample as its key, then the names of its side files.
std::vector<std::string> grouped(const std::vector<std::string_view>& audio,
                                 const std::vector<std::string_view>& sides) {
  std::vector<std::string> described;
  for (const TarSample& sample : group_samples(audio, sides)) {
    std::string& text = described.emplace_back(sample.repeated ? "repeated" : sample.key);
    for (const size_t side : sample.sides) text += fmt::format(" {}", sides[side]);
  }
  return described;
}

TEST(TarKeys, FollowWenetOrWebDatasetAsTheNamesShow) {
  EXPECT_THAT(grouped({"a.1.wav", "a.3.wav"}, {"a.2.txt", "a.1.txt"}), ElementsAre("a.1 a.1.txt", "a.3"));
  EXPECT_THAT(grouped({"v1.0/a.mic.flac", "b.wav"}, {"v1.0/a.txt", "b.meta.json"}),
              ElementsAre("v1.0/a v1.0/a.txt", "b b.meta.json"));
  EXPECT_THAT(grouped({"a.left.wav", "a.right.wav"}, {"a.txt"}), ElementsAre("a.left a.txt", "a.right a.txt"));
  EXPECT_THAT(grouped({"a.wav", "a.flac", "a.wav"}, {}), ElementsAre("a", "a.flac", "repeated"));
}

TEST(TarKeys, StayTheSameWhenSideFilesComeOrGo) {
  EXPECT_THAT(grouped({"a.mic.flac", "b.1.wav"}, {}), ElementsAre("a", "b.1"));
  EXPECT_THAT(grouped({"a.mic.flac", "b.1.wav"}, {"a.txt", "b.txt"}), ElementsAre("a a.txt", "b.1 b.txt"));
  EXPECT_THAT(grouped({"a.mic.flac", "b.1.wav"}, {"a.mic.txt", "b.1.txt"}), ElementsAre("a a.mic.txt", "b.1 b.1.txt"));
}

TEST(TarKeys, AreNeverShared) {
  std::mt19937 random(5);
  for (int round = 0; round < 2000; ++round) {
    std::vector<std::string> names(12);
    for (size_t i = 0; i < names.size(); ++i)
      names[i] = "a" + random_text(random, "a./", 3) + (i < 6 ? ".wav" : ".txt");
    const std::vector<std::string_view> views(names.begin(), names.end());
    const std::vector<TarSample> samples = group_samples(std::span(views).first(6), std::span(views).last(6));
    ASSERT_EQ(samples.size(), 6);
    std::set<std::string> keys;
    for (size_t i = 0; i < samples.size(); ++i) {
      EXPECT_TRUE(names[i].starts_with(samples[i].key));
      EXPECT_EQ(samples[i].repeated, std::count(names.data(), &names[i], names[i]) > 0);
      EXPECT_TRUE(samples[i].repeated || keys.insert(samples[i].key).second);
    }
  }
}

}  // namespace
}  // namespace headrace
