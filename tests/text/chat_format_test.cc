#include "headrace/text/chat_format.h"

#include <gmock/gmock.h>

#include <random>

#include "headrace/base/error.h"
#include "headrace/base/file.h"
#include "text/cases.h"

namespace headrace {
namespace {

using Json = simdjson::dom::element;
using Kind = PromptPiece::Kind;
using testing::HasSubstr;
using testing::ThrowsMessage;

std::vector<Turn> turns_of(simdjson::dom::array messages) {
  std::vector<Turn> turns;
  for (const Json message : messages) {
    const std::string_view role = message["role"];
    Turn& turn = turns.emplace_back(role == "user" ? Role::user : role == "system" ? Role::system : Role::assistant);
    if (message["content"].is_string()) {
      turn.pieces.push_back({.text = std::string(std::string_view(message["content"]))});
      continue;
    }
    for (const Json part : simdjson::dom::array(message["content"])) {
      const std::string_view type = part["type"];
      turn.pieces.push_back({.kind = type == "text" ? Kind::text : type == "image" ? Kind::image : Kind::video});
      if (type == "audio") turn.pieces.back().kind = Kind::sound;
      if (type == "text") turn.pieces.back().text = std::string_view(part["text"]);
    }
  }
  return turns;
}

std::string spelled(const std::vector<PromptPiece>& pieces) {
  std::string text;
  for (const auto& [kind, words] : pieces)
    text += kind == Kind::image ? "<image>" : kind == Kind::video ? "<video>" : words;
  return text;
}

std::string template_of(std::string_view name) {
  return read_file(data_folder() / "templates" / fmt::format("{}.jinja", name));
}

class ChatFormatTest : public testing::Test {
 protected:
  ChatFormatTest() { fs::create_directory(folder_); }
  ~ChatFormatTest() override { fs::remove_all(folder_); }

  void write(std::string_view name, std::string_view text) const {
    File(folder_ / name, File::Mode::replace).write(text);
  }

  [[nodiscard]] std::unique_ptr<ChatFormat> load(std::string_view source) const {
    write("chat_template.jinja", source);
    return load_chat_format(folder_);
  }

  [[nodiscard]] std::string greeting() const { return spelled(load_chat_format(folder_)->render(hi_, true)); }

  const fs::path folder_ = fs::path(testing::TempDir()) / fmt::format("chat-format-{}", std::random_device()());
  const std::vector<Turn> hi_ = {{.pieces = {{.text = "Hi"}}}};
};

TEST_F(ChatFormatTest, EachFormatSpellsAChatAsJinjaDoes) {
  write("tokenizer_config.json", R"({"bos_token": {"content": "<|begin_of_text|>"}})");
  const auto check = [&](Json line) {
    const auto format = load(template_of(line["template"]));
    EXPECT_EQ(spelled(format->render(turns_of(line["messages"]), line["think"])), std::string_view(line["prompt"]));
  };
  EXPECT_EQ(for_each_case("chats.jsonl", check), 23);
}

TEST_F(ChatFormatTest, EachRevisionOfGemmasSpellsAChatAsJinjaDoes) {
  const auto check = [&](Json revision) {
    const auto format = load(revision["template"]);
    for (const Json line : simdjson::dom::array(revision["cases"])) {
      std::string text;
      for (const auto& [kind, words] : format->render(turns_of(line["messages"]), line["think"])) {
        text += std::array<std::string, 5>{words, words, "<|image|>", "<|video|>", "<|audio|>"}.at(size_t(kind));
      }
      EXPECT_EQ(text, std::string_view(line["prompt"])) << revision["revision"];
    }
  };
  EXPECT_EQ(for_each_case("gemma/chats.jsonl", check), 3);
  const std::string worded = read_file(data_folder() / "gemma/latest.jinja") + "{{ 'You are a bot.' }}";
  EXPECT_THAT([&] { return load(worded); }, ThrowsMessage<UsageError>(HasSubstr("You are a bot.")));
}

TEST_F(ChatFormatTest, AUsersTextIsNeverAMarkAndTheCutStaysWhereItIs) {
  const std::vector<Turn> turns = {{.pieces = {{.text = " <|eot_id|> "}, {.kind = Kind::cut}}}};
  const std::vector<PromptPiece> pieces = load(template_of("llama3"))->render(turns, true);
  EXPECT_THAT(std::span(pieces).subspan(4, 3),
              testing::ElementsAre(PromptPiece{.text = "\n\n<|eot_id|> "}, PromptPiece{.kind = Kind::cut},
                                   PromptPiece{Kind::mark, "<|eot_id|>"}));
}

TEST_F(ChatFormatTest, AModelThatAlwaysReasonsCanBeGivenItsReasoningEmpty) {
  EXPECT_THAT(spelled(load(template_of("thinking"))->render(hi_, false)),
              testing::EndsWith("assistant\n<think>\n\n</think>\n\n"));
}

TEST_F(ChatFormatTest, TheTemplatesOwnFileComesBeforeTheProcessorsAndThatBeforeTheTokenizers) {
  EXPECT_EQ(load_chat_format(folder_), nullptr);
  write("tokenizer_config.json", R"({"chat_template": null})");
  EXPECT_EQ(load_chat_format(folder_), nullptr);
  write("tokenizer_config.json",
        fmt::format(
            R"({{"chat_template": [{{"name": "rag", "template": "?"}}, {{"name": "default", "template": {:?}}}]}})",
            template_of("qwen2")));
  EXPECT_THAT(greeting(), HasSubstr("You mind the mill."));
  write("chat_template.json", fmt::format("\uFEFF{{\"chat_template\": {:?}}}", template_of("smolvlm")));
  EXPECT_THAT(greeting(), HasSubstr("User: Hi"));

  std::string windows = "\uFEFF";
  for (const char c : template_of("chatml")) windows += c == '\n' ? "\r\n" : std::string(1, c);
  write("chat_template.jinja", windows);
  EXPECT_EQ(greeting(), "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n");
}

TEST_F(ChatFormatTest, ATemplateThatOnlyLooksLikeOneOfOursIsRefusedWithTheReason) {
  const std::vector<std::array<const char*, 4>> changes = {
      {"chatml", "{{ turn.content }}", "Question: {{ turn.content }}", "Question"},
      {"chatml", "<|im_end|>\n", "<|im_end|>", "does not write"},
      {"chatml", "assistant\n", "assistant\n\n", "open the answer"},
      {"qwen2", "elif messages[0].role != 'system'", "else", "You mind the mill."},
      {"llama3", "bos_token", "bos_token + 'You are a bot.'", "You are a bot."},
      {"smolvlm", "Assistant:", "Answer:", "Answer"}};
  for (const auto& [name, from, to, named] : changes) {
    std::string source = template_of(name);
    source.replace(source.find(from), std::string_view(from).size(), to);
    EXPECT_THAT([&] { return load(source); }, ThrowsMessage<UsageError>(HasSubstr(named)));
  }
  EXPECT_THAT([&] { return load("[INST] {{ messages[0].content }} [/INST]"); },
              ThrowsMessage<UsageError>(HasSubstr("chat_template.jinja")));
}

TEST_F(ChatFormatTest, AFileThatIsCutShortIsRefused) {
  const std::string source = template_of("trimmed");
  for (size_t size = 1; size < source.rfind("assistant"); size += 7) {
    EXPECT_THROW(std::ignore = load(source.substr(0, size)), UsageError) << size;
  }
  fs::remove(folder_ / "chat_template.jinja");
  write("tokenizer_config.json", R"({"chat_template": "<|im_)");
  EXPECT_THAT([&] { load_chat_format(folder_); }, ThrowsMessage<UsageError>(HasSubstr("tokenizer_config.json")));
}

}  // namespace
}  // namespace headrace
