#include "headrace/remote/launch_command.h"

#include <algorithm>

#include "headrace/base/ascii.h"
#include "headrace/base/error.h"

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
    if (ascii_lower(options.model).find("marlin-2b") == std::string::npos) return;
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

}  // namespace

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
