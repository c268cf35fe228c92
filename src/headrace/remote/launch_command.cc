#include "headrace/remote/launch_command.h"

#include <algorithm>
#include <array>
#include <iterator>

#include "headrace/base/ascii.h"
#include "headrace/base/error.h"
#include "headrace/base/system.h"
#include "headrace/models/marlin.h"

namespace headrace {
namespace {

using Words = std::vector<std::string>;

constexpr int kGraceSeconds = 30;

// Builds a command in which the user's arguments replace ours.
struct Builder {
  const LaunchOptions& options;
  Words words;

  void offer(const Words& flag) {
    if (!flag_value(options.extra_arguments, flag.front())) words.insert(words.end(), flag.begin(), flag.end());
  }

  // vLLM and SGLang take a revision apart from the name.
  void add_model_and_revision() {
    const size_t at = std::filesystem::exists(options.model) ? std::string::npos : options.model.find('@');
    words.push_back(options.model.substr(0, at));
    if (at != std::string::npos) offer({"--revision", options.model.substr(at + 1)});
  }

  void offer_media_folder() {
    if (options.media_folder.empty()) return;
    offer({"--allowed-local-media-path", std::filesystem::absolute(options.media_folder).string()});
  }

  void vllm() {
    words = {"vllm", "serve"};
    add_model_and_revision();
    offer_media_folder();
    if (!names_marlin(options.model)) return;
    offer({"--hf-overrides", R"({"architectures": ["Qwen3_5ForConditionalGeneration"]})"});
    offer({"--max-model-len", "65536"});
    if (!flag_value(options.extra_arguments, "--no-enforce-eager")) offer({"--enforce-eager"});
  }

  void sglang() {
    words = {options.python, "-m", "sglang.launch_server", "--model-path"};
    add_model_and_revision();
    offer({"--enable-metrics"});
  }

  void llama_cpp() {
    const bool file = std::filesystem::exists(options.model);
    if (file ? std::filesystem::is_directory(options.model) : ascii_lower(options.model).ends_with(".gguf")) {
      throw UsageError("llama.cpp needs a GGUF file or a Hugging Face name, and there is no file {}.", options.model);
    }
    words = {"llama-server", file ? "-m" : "-hf", options.model};
    offer({"--metrics"});
  }

  void headrace() {
    words = own_command();
    words.insert(words.end(), {"serve", "--model", options.model});
    offer_media_folder();
  }
};

Words with_port(Words words, int port) {
  constexpr std::string_view kMark = "{port}";
  for (std::string& word : words) {
    for (size_t at = 0; (at = word.find(kMark)) != std::string::npos;)
      word.replace(at, kMark.size(), std::to_string(port));
  }
  return words;
}

// More finely than the shell does, so that quotes and JSON hide nothing.
void split_into(Words& words, std::string_view text) {
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of(" \t\n'\";&|{}(),"), text.size());
    if (end > 0 && text.substr(0, end) != ":") words.emplace_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
}

bool names_key(std::string_view word) {
  const std::string name = ascii_lower(word);
  return std::ranges::any_of(std::array{"key", "token", "password", "secret", "-hft"},
                             [&](const char* end) { return name.ends_with(end); });
}

}  // namespace

Words secrets_among(const Words& arguments) {
  constexpr size_t kShortest = 4;
  constexpr size_t kShortestToken = 20;
  Words words;
  for (const std::string& argument : arguments) split_into(words, argument);
  Words secrets;
  bool expected = false;
  for (const std::string& word : words) {
    const std::string name = word.substr(0, word.find('='));
    const std::string value = word.substr(std::min(name.size() + 1, word.size()));
    if (expected && !word.starts_with("--")) secrets.push_back(word);
    if (names_key(name)) secrets.push_back(value);
    const std::string& last = value.empty() ? name : value;
    if (last.starts_with("hf_") && last.size() >= kShortestToken) secrets.push_back(last);
    expected = names_key(name) && value.empty();
  }
  std::erase_if(secrets, [](const std::string& secret) { return secret.size() < kShortest; });
  return secrets;
}

Words secrets_of_launch(const LaunchOptions& options) {
  Words words = options.command;
  std::ranges::copy(options.extra_arguments, std::back_inserter(words));
  words.push_back("HF_TOKEN=" + environment("HF_TOKEN").value_or(""));
  return secrets_among(words);
}

std::optional<std::string> flag_value(const Words& arguments, std::string_view flag) {
  for (size_t i = 0; i < arguments.size(); ++i) {
    // vLLM also has --flag.key, which sets a part of the value.
    std::string name = arguments[i].substr(0, arguments[i].find_first_of("=."));
    std::ranges::replace(name, '_', '-');
    if (name != flag) continue;
    if (name.size() < arguments[i].size()) return arguments[i].substr(name.size() + 1);
    return i + 1 < arguments.size() ? arguments[i + 1] : "";
  }
  return std::nullopt;
}

ProcessOptions launch_command(const LaunchOptions& options, int port) {
  Builder builder{.options = options, .words = with_port(options.command, port)};
  if (options.command.empty()) {
    if (options.model.empty()) throw UsageError("name the model that {} is to serve.", options.engine);
    if (options.engine == "vllm") {
      builder.vllm();
    } else if (options.engine == "sglang") {
      builder.sglang();
    } else if (options.engine == "llama.cpp" || options.engine == "llamacpp") {
      builder.llama_cpp();
    } else if (options.engine == "headrace") {
      builder.headrace();
    } else {
      throw UsageError("cannot launch \"{}\". The engines are vllm, sglang, llama.cpp and headrace.", options.engine);
    }
    builder.offer({"--host", "127.0.0.1"});
    builder.offer({"--port", std::to_string(port)});
  }
  ProcessOptions process{.command = std::move(builder.words), .grace_seconds = kGraceSeconds};
  for (std::string& word : with_port(options.extra_arguments, port)) process.command.push_back(std::move(word));
  process.variables = {"PYTHONUNBUFFERED=1"};  // or the log lacks the last lines
  // Never in the arguments, which every user of the machine can read. SGLang has no such variable.
  for (const char* name : {"VLLM_API_KEY", "LLAMA_API_KEY", "HEADRACE_API_KEY"}) {
    if (!options.api_key.empty()) process.variables.push_back(fmt::format("{}={}", name, trim(options.api_key)));
  }
  return process;
}

}  // namespace headrace
