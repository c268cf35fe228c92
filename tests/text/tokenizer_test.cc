#include "headrace/text/tokenizer.h"

#include <gmock/gmock.h>

#include <random>

#include "headrace/base/error.h"
#include "headrace/base/file.h"
#include "headrace/text/utf8.h"
#include "text/cases.h"

namespace headrace {
namespace {

using Json = simdjson::dom::element;
using testing::HasSubstr;
using testing::ThrowsMessage;

std::vector<int> ids_of(simdjson::dom::array numbers) {
  std::vector<int> ids;
  for (const int64_t id : numbers) ids.push_back(static_cast<int>(id));
  return ids;
}

class TokenizerTest : public testing::Test {
 protected:
  TokenizerTest() { fs::create_directory(folder_); }
  ~TokenizerTest() override { fs::remove_all(folder_); }

  void write(std::string_view name, std::string_view text) const {
    File(folder_ / name, File::Mode::replace).write(text);
  }

  void write_changed(std::string_view from, std::string_view to) const {
    std::string json = json_;
    write("tokenizer.json", json.replace(json.find(from), from.size(), to));
  }

  void expect_ids_of_hugging_face(const fs::path& folder, std::string_view key = "ids") const {
    const auto tokenizer = load_tokenizer(folder);
    const auto check = [&](Json line) { EXPECT_EQ(tokenizer->encode(line["text"]), ids_of(line[key])) << line; };
    EXPECT_EQ(for_each_case("encodings.jsonl", check), 100);
  }

  // Each merge as left, space, right, between `before` and `after`.
  [[nodiscard]] std::string merges(std::string_view before, std::string_view after) const {
    std::string text;
    for (const Json pair : simdjson::dom::array(model_["merges"])) {
      text += fmt::format("{}{} {}{}", before, std::string_view(pair.at(0)), std::string_view(pair.at(1)), after);
    }
    return text;
  }

  const fs::path folder_ = fs::path(testing::TempDir()) / fmt::format("tokenizer-{}", std::random_device()());
  std::string json_ = read_file(data_folder() / "tokenizer.json");
  simdjson::dom::parser parser_;
  const Json model_ = parser_.parse(json_)["model"];
  const int learned_ = static_cast<int>(simdjson::dom::object(model_["vocab"]).size());
};

TEST_F(TokenizerTest, EncodesAsHuggingFaceDoes) { expect_ids_of_hugging_face(data_folder()); }

TEST_F(TokenizerTest, AddsAPrefixSpaceWhenTheFileAsks) {
  write_changed(R"("add_prefix_space": false)", R"("add_prefix_space": true)");
  expect_ids_of_hugging_face(folder_, "ids_with_prefix_space");
}

TEST_F(TokenizerTest, ReadsMergesWrittenAsStrings) {
  std::string strings = merges("\"", "\",");
  strings.pop_back();
  write("tokenizer.json", json_.substr(0, json_.find(R"("merges")")) + R"("merges": [)" + strings + "]}}");
  expect_ids_of_hugging_face(folder_);
}

TEST_F(TokenizerTest, ReadsTheOlderSeparateFilesEvenWithWindowsLineEnds) {
  write("vocab.json", simdjson::minify(model_["vocab"]));
  write("merges.txt", "#version: 0.2\r\n" + merges("", "\r\n"));
  write("added_tokens.json", fmt::format(R"({{"<|endoftext|>": {}, "mill race": {}}})", learned_, learned_ + 2));
  expect_ids_of_hugging_face(folder_);
  EXPECT_EQ(load_tokenizer(folder_)->special("<|endoftext|>"), learned_);
}

TEST_F(TokenizerTest, DecodesCutCharactersAsHuggingFaceDoes) {
  const auto tokenizer = load_tokenizer(data_folder());
  const auto check = [&](Json line) {
    EXPECT_EQ(tokenizer->decode(ids_of(line["ids"])), std::string_view(line["text"])) << line;
  };
  EXPECT_EQ(for_each_case("decodings.jsonl", check), 60);
}

TEST_F(TokenizerTest, SpecialTokensTimesAndUnknownIdsGiveNoText) {
  const auto tokenizer = load_tokenizer(data_folder());
  EXPECT_EQ(tokenizer->special("<|0.00|>"), learned_ + 1);
  EXPECT_EQ(tokenizer->special("<|absent|>"), std::nullopt);
  EXPECT_EQ(tokenizer->decode({{-1, learned_, learned_ + 1, learned_ + 2, learned_ + 3}}), "mill race");
}

TEST_F(TokenizerTest, AnyBytesComeBackAsValidText) {
  const auto tokenizer = load_tokenizer(data_folder());
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    std::string bytes(random() % 40, '\0');
    for (char& byte : bytes) byte = static_cast<char>(random());
    EXPECT_EQ(tokenizer->decode(tokenizer->encode(bytes)), replace_invalid_utf8(bytes));
  }
}

TEST_F(TokenizerTest, EncodesAWordOfHalfAMillionCharacters) {
  const auto tokenizer = load_tokenizer(data_folder());
  for (const char c : {'a', ' '}) {
    const std::string text = std::string(500'000, c) + "x";
    const std::vector<int> tokens = tokenizer->encode(text);
    EXPECT_LT(tokens.size(), 300'000);
    EXPECT_TRUE(tokenizer->decode(tokens) == text);
  }
}

TEST_F(TokenizerTest, RefusesByNameWhatItDoesNotImplement) {
  const std::vector<std::array<const char*, 3>> changes = {
      {R"("type": "BPE")", R"("type": "Unigram")", "Unigram"},
      {R"("normalizer": null)", R"("normalizer": {"type": "NFKC"})", "NFKC"},
      {R"("byte_fallback": false)", R"("byte_fallback": true)", "byte_fallback"},
      {R"("dropout": null)", R"("dropout": 0.1)", "dropout"},
      {R"("type": "ByteLevel")", R"("type": "Metaspace")", "pre_tokenizer"},
      {R"("!": 0)", R"("!": 4000000000)", "4000000000"}};
  for (const auto& [from, to, named] : changes) {
    write_changed(from, to);
    EXPECT_THAT([&] { load_tokenizer(folder_); }, ThrowsMessage<UsageError>(HasSubstr(named)));
  }
}

class DecoderTokenizerTest : public TokenizerTest {
 protected:
  void start_from(std::string_view family) { json_ = read_file(data_folder() / family / "tokenizer.json"); }

  static void expect_splits(const fs::path& folder, std::string_view key) {
    const auto tokenizer = load_tokenizer(folder);
    const auto check = [&](Json line) {
      EXPECT_EQ(tokenizer->encode(line["text"]), ids_of(line[key])) << key << ' ' << line["text"];
    };
    EXPECT_EQ(for_each_case("splits.jsonl", check), 100);
  }
};

TEST_F(DecoderTokenizerTest, EachFamilyEncodesAsHuggingFaceDoes) {
  for (const char* family : {"smolvlm", "llama3", "qwen"}) expect_splits(data_folder() / family, family);
}

TEST_F(DecoderTokenizerTest, GemmasMergesCharactersAndFallsBackOnBytesAsHuggingFaceDoes) {
  const auto gemma = load_tokenizer(data_folder() / "gemma");
  const auto check = [&](Json line) {
    EXPECT_EQ(gemma->encode(line["text"]), ids_of(line["ids"])) << line["text"];
    EXPECT_EQ(gemma->decode(ids_of(line["ids"])), std::string_view(line["decoded"]));
  };
  EXPECT_EQ(for_each_case("gemma/splits.jsonl", check), 100);
  EXPECT_EQ(gemma->decode(gemma->encode("<bos>")), "<bos>");
}

TEST_F(DecoderTokenizerTest, QwensOlderFilesGiveTheSameIds) {
  start_from("qwen");
  simdjson::dom::parser parser;
  const Json root = parser.parse(json_);
  std::string merges;
  for (const Json pair : simdjson::dom::array(root["model"]["merges"])) {
    merges += fmt::format("{} {}\n", std::string_view(pair.at(0)), std::string_view(pair.at(1)));
  }
  std::string added;
  for (const Json token : simdjson::dom::array(root["added_tokens"])) {
    added += fmt::format(R"({}"{}": {})", added.empty() ? "" : ",", int64_t(token["id"]), simdjson::minify(token));
  }
  write("vocab.json", simdjson::minify(root["model"]["vocab"]));
  write("merges.txt", merges);
  write("tokenizer_config.json", R"({"tokenizer_class": "Qwen2Tokenizer", "added_tokens_decoder": {)" + added + "}}");
  expect_splits(folder_, "qwen");
}

TEST_F(DecoderTokenizerTest, AByteWithNoTokenIsLeftOutAsByHuggingFaceButNotUnnoticed) {
  start_from("smolvlm");
  write_changed(R"("Ą")", R"("lost")");
  expect_splits(folder_, "lacking");
  EXPECT_FALSE(load_tokenizer(folder_)->can_encode("t\x04he"));
  EXPECT_TRUE(load_tokenizer(folder_)->can_encode("the 水车"));
  EXPECT_TRUE(load_tokenizer(data_folder() / "smolvlm")->can_encode("t\x04he"));
}

TEST_F(DecoderTokenizerTest, OnlyLlama3OpensAPlainTextWithAMark) {
  const auto llama = load_tokenizer(data_folder() / "llama3");
  EXPECT_THAT(llama->opening(), testing::ElementsAre(llama->special("<|begin_of_text|>")));
  EXPECT_TRUE(load_tokenizer(data_folder() / "qwen")->opening().empty());
}

TEST_F(DecoderTokenizerTest, TheMarksOfReasoningAreTextAndThoseOfTheChatAreNot) {
  const auto qwen = load_tokenizer(data_folder() / "qwen");
  EXPECT_EQ(qwen->decode({{*qwen->special("<think>"), *qwen->special("<|im_end|>")}}), "<think>");
  EXPECT_EQ(qwen->bytes(*qwen->special("</think>")), "</think>");
}

TEST_F(DecoderTokenizerTest, LongRunsOfOneKindOfCharacterLoseNothing) {
  for (const char* family : {"smolvlm", "llama3", "qwen"}) {
    const auto tokenizer = load_tokenizer(data_folder() / family);
    for (const std::string_view unit : {" ", " \n", "7", "\u0323\u0307"}) {
      std::string text;
      while (text.size() < 100'000) text += unit;
      EXPECT_EQ(tokenizer->decode(tokenizer->encode(text + "x")).size(), text.size() + 1) << family;
    }
  }
}

TEST_F(DecoderTokenizerTest, APatternThatWouldNeverEndFailsTheRow) {
  start_from("qwen");
  write_changed(R"("Regex": ")", R"("Regex": "(a|aa)+\\d|)");
  EXPECT_THROW(std::ignore = load_tokenizer(folder_)->encode(std::string(200, 'a')), RowError);
}

TEST_F(DecoderTokenizerTest, OtherWaysToSplitAreRefusedByName) {
  start_from("qwen");
  const std::vector<std::array<const char*, 3>> changes = {{"Isolated", "MergedWithNext", "MergedWithNext"},
                                                           {R"("Split")", R"("Punctuation")", "Punctuation"},
                                                           {R"("Regex": ")", R"("Regex": "()", "pattern"}};
  for (const auto& [from, to, named] : changes) {
    write_changed(from, to);
    EXPECT_THAT([&] { load_tokenizer(folder_); }, ThrowsMessage<UsageError>(HasSubstr(named)));
  }
}

TEST_F(TokenizerTest, AMissingOrCutFileIsAUsageError) {
  EXPECT_THAT([&] { load_tokenizer(folder_); }, ThrowsMessage<UsageError>(HasSubstr("no tokenizer.json")));
  std::mt19937 random(2);
  for (int round = 0; round < 50; ++round) {
    write("tokenizer.json", json_.substr(0, random() % (json_.size() - 2)));
    EXPECT_THROW(load_tokenizer(folder_), UsageError);
  }
}

}  // namespace
}  // namespace headrace
