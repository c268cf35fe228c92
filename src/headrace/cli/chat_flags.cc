#include "headrace/cli/chat_flags.h"

#include <fstream>

#include "headrace/cli/setters.h"
#include "headrace/corpus/input/json_fields.h"

namespace headrace {
namespace {

constexpr size_t kMostPromptBytes = 1 << 20;

// Through a stream, so that a pipe such as <(...) is read too. What an editor adds is no part of the prompt.
std::string read_prompt(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::string bytes(kMostPromptBytes + 1, '\0');
  file.read(bytes.data(), std::ssize(bytes));
  if (file.good()) throw UsageError("names {}, which is larger than {} MiB.", path, kMostPromptBytes >> 20);
  if (!file.eof()) throw UsageError("names \"{}\", which cannot be read. Check the path.", path);
  bytes.resize(file.gcount());
  if (!is_valid_utf8(bytes) || bytes.find('\0') != std::string::npos) {
    throw UsageError("names {}, which is not text in UTF-8. Save it as that.", path);
  }
  std::string text;
  for (char before = 0; const char byte : without_bom(bytes)) {
    if (byte != '\n' || before != '\r') text += byte == '\r' ? '\n' : byte;
    before = byte;
  }
  text.erase(text.find_last_not_of('\n') + 1);
  return text;
}

Setter set_prompt(std::optional<std::string>& prompt, bool from_file) {
  return [&prompt, from_file](const std::string& value) {
    if (prompt) throw UsageError("cannot go with --prompt. Give one of the two.");
    set_text(prompt)(from_file ? read_prompt(value) : value);
    if (trim(*prompt).empty()) throw UsageError("must not be empty.");
  };
}

Setter add_stop(std::vector<std::string>& stops) {
  return [&stops](const std::string& value) {
    if (value.empty()) throw UsageError("must not be empty.");
    set_text(stops.emplace_back())(value);
  };
}

Setter set_thinking(std::optional<bool>& think, bool wanted) {
  return [&think, wanted](const std::string& value) {
    if (!parse_choice<bool>(value, {{"true", true}, {"false", false}})) return;
    if (think == !wanted) throw UsageError("cannot go with --{}think. Give one of the two.", wanted ? "no-" : "");
    think = wanted;
  };
}

}  // namespace

FlagGroup chat_flags(ChatFlags& flags, std::string prompt_help) {
  ChatOptions& chat = flags.options;
  return {"Prompt and reply",
          {
              {"prompt", "TEXT", std::move(prompt_help), set_prompt(flags.prompt, false)},
              {"prompt-file", "FILE", "The same, from a file", set_prompt(flags.prompt, true)},
              {"system", "TEXT", "The system message (the model's own)", set_text(flags.system)},
              {"top-k", "N", "Sample only from the N likeliest tokens (0: all)", set_number(chat.top_k, 0)},
              {"top-p", "P", "Sample only from the likeliest tokens that make up this share (1)",
               set_number(chat.top_p, 0.0001F, 1.0F)},
              {"repetition-penalty", "X", "Above 1, shun tokens that have come before (the model's own)",
               set_number(chat.repetition_penalty, 0.01F, 100.0F)},
              {"stop", "TEXT", "End a reply before this text. Repeat it for more", add_stop(chat.stop), 0, true},
              {"think", "", "Tell a model that reasons only on request to do so", set_thinking(chat.think, true)},
              {"no-think", "", "Tell a model that reasons before it answers not to", set_thinking(chat.think, false)},
              {"ignore-end", "", "Always write --max-new-tokens tokens, for benchmarks", set_switch(chat.ignore_end)},
          }};
}

RequestOptions chat_request(const ChatFlags& flags, const JobOptions& job, const VisualOptions& visual) {
  RequestOptions request{.kind = RequestKind::chat, .search = job.search, .chat = flags.options};
  ChatOptions& chat = request.chat;
  if (job.search.temperature == 0 && (chat.top_k > 0 || chat.top_p < 1)) {
    throw UsageError("--top-{} needs --temperature above 0, without which nothing is sampled.",
                     chat.top_k > 0 ? 'k' : 'p');
  }
  chat.stop_loops = !chat.ignore_end;
  set_detail(visual, chat);
  return request;
}

void check_chat_format(const ChatFlags& flags, const std::filesystem::path& folder) {
  if (flags.options.think != true) return;
  const std::unique_ptr<ChatFormat> format = load_chat_format(folder);
  const Turn turn = {.pieces = {{.text = "Why?"}}};
  if (format && format->render({&turn, 1}, true) != format->render({&turn, 1}, false)) return;
  throw UsageError(
      "this model's chat template has no place for reasoning. Leave out --think, or choose another model.");
}

std::map<std::string, std::string> chat_settings(const ChatFlags& flags) {
  const ChatOptions& chat = flags.options;
  return {{"prompt", flags.prompt.value_or("")},
          {"system", flags.system == "" ? "(empty)" : flags.system.value_or("")},
          {"top_k", chat.top_k > 0 ? fmt::to_string(chat.top_k) : ""},
          {"top_p", chat.top_p < 1 ? fmt::to_string(chat.top_p) : ""},
          {"repetition_penalty", chat.repetition_penalty ? fmt::to_string(*chat.repetition_penalty) : ""},
          {"stop", chat.stop.empty() ? "" : fmt::format("{}", chat.stop)},
          {"think", chat.think == true ? "true" : ""},
          {"no_think", chat.think == false ? "true" : ""},
          {"ignore_end", chat.ignore_end ? "true" : ""}};
}

void add_token_summary(Summary& summary) {
  const RunStats& stats = summary.stats;
  if (stats.prompt_tokens == 0) return;
  const auto rate = [&](int64_t tokens) { return static_cast<double>(tokens) / stats.elapsed_s; };
  summary.notes.push_back(fmt::format(
      "{} read and {} written: {:.1f} tokens a second, {:.1f} of them written.", count_of(stats.prompt_tokens, "token"),
      stats.completion_tokens, rate(stats.prompt_tokens + stats.completion_tokens), rate(stats.completion_tokens)));
}

}  // namespace headrace
