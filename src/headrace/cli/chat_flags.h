#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "headrace/cli/job_flags.h"
#include "headrace/cli/summary.h"
#include "headrace/cli/visual_flags.h"

namespace headrace {

// What the jobs that make a decoder write can be told.
struct ChatFlags {
  std::optional<std::string> prompt;
  std::optional<std::string> system;
  ChatOptions options;
};

inline constexpr int kUsualNewTokens = 1024;
inline constexpr const char* kNewTokensHelp = "The most tokens for one reply (1024, or what the context leaves)";

FlagGroup chat_flags(ChatFlags& flags, std::string prompt_help);

// Throws UsageError for flags that make no sense together.
RequestOptions chat_request(const ChatFlags& flags, const JobOptions& job, const VisualOptions& visual);

// Throws UsageError for flags that the chat format in a model's folder cannot honour.
void check_chat_format(const ChatFlags& flags, const std::filesystem::path& folder);

// For the job record.
std::map<std::string, std::string> chat_settings(const ChatFlags& flags);

// Notes the tokens and their rate.
void add_token_summary(Summary& summary);

}  // namespace headrace
