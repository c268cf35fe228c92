#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace headrace {

// What a checkpoint's Jinja template has in it. It is not run. Branches about tools, and those that number
// pictures on request, are left out.
struct ChatTemplate {
  struct Text {
    std::string text;
    std::string variable;       // that it is assigned to, if any
    bool opens_answer = false;  // it is written only with add_generation_prompt
  };

  std::filesystem::path path;
  std::string source;
  std::vector<Text> texts;  // all that it can write besides the messages, in the order of the file
  std::string code;         // inside its tags, with no spaces and with ' for "
  std::string bos_token;    // the tokenizer's, if the template writes it
};

// Nothing if the folder has none. Throws UsageError if its file cannot be read.
std::optional<ChatTemplate> read_chat_template(const std::filesystem::path& folder);

}  // namespace headrace
