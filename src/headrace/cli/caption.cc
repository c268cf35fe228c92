#include "headrace/cli/caption.h"

#include <memory>

#include "headrace/cli/chat_flags.h"
#include "headrace/cli/load_engine.h"
#include "headrace/cli/print_row.h"
#include "headrace/cli/setters.h"
#include "headrace/cli/visual_flags.h"
#include "headrace/corpus/output/subtitles.h"
#include "headrace/models/marlin.h"
#include "headrace/pipeline/progress.h"
#include "headrace/tasks/caption.h"

namespace headrace {
namespace {

// The one prompt for captions that Marlin-2B was trained on.
constexpr const char* kMarlinPrompt =
    "Provide a spatial description of this clip followed by time-ranged events.\n"
    "For each event, give the time range as <start - end> and a short description.";

struct Options {
  JobOptions job{.model = kDefaultVisionModel,
                 .search = {.max_new_tokens = kUsualNewTokens},
                 .source = {.kind = MediaKind::visual}};
  ChatFlags chat;
  VisualOptions visual;
  std::optional<double> segment_seconds;
};

FlagGroup film_flags(Options& options) {
  constexpr double kShortestSegment = 0.1;
  constexpr double kLongestSegment = 86'400;
  FlagGroup group = visual_flags(options.visual);
  group.flags.push_back({"segment-seconds", "N", "Caption a film in pieces of this length (as a whole)",
                         set_number(options.segment_seconds, kShortestSegment, kLongestSegment)});
  group.flags.push_back({"media-column", "NAME", "The column or key that holds the video or image",
                         set_name(options.job.source.media_column)});
  return group;
}

std::map<std::string, std::string> caption_settings(const Options& options, const CaptionOptions& caption) {
  std::map<std::string, std::string> settings = {
      {"task", "caption"},
      {"prompt", caption.video_prompt},
      {"still_prompt", options.chat.prompt ? "" : caption.still_prompt},
      {"segment_seconds", options.segment_seconds ? fmt::to_string(*options.segment_seconds) : ""},
      {"media_column", options.job.source.media_column}};
  settings.merge(chat_settings(options.chat));
  settings.merge(visual_settings(options.visual));
  if (!options.chat.prompt && !options.job.server.used()) settings.erase("prompt");  // until the model is known
  return settings;
}

void print_caption(std::string_view id, const Record& record) {
  std::vector<std::string> lines = caption_lines(std::get<std::string>(record.values.at(kCaptionColumn)),
                                                 std::get<std::vector<TimedText>>(record.values.at(kEventsColumn)));
  if (lines.empty()) lines.emplace_back();
  for (std::string& line : lines) print_row(id, std::move(line));
}

void add_caption_summary(Summary& summary) {
  if (const auto frames = summary.extra<int64_t>("frames"); frames > 0) {
    summary.notes.push_back(fmt::format("{} of video, seen in {}.",
                                        format_duration(summary.extra<double>("video_seconds")),
                                        count_of(frames, "frame")));
  }
  add_token_summary(summary);
}

int run(const Options& options, const std::vector<std::string>& inputs, const JobRunner& runner) {
  CaptionOptions caption{.request = chat_request(options.chat, options.job, options.visual),
                         .system = options.chat.system,
                         .segment_seconds = options.segment_seconds};
  if (names_marlin(options.job.model)) caption.video_prompt = kMarlinPrompt;
  if (options.chat.prompt) caption.video_prompt = caption.still_prompt = *options.chat.prompt;
  const auto fit_to_model = [&](const fs::path& folder) {
    check_chat_format(options.chat, folder);
    if (!options.chat.prompt && is_marlin(Config(folder / "config.json"))) caption.video_prompt = kMarlinPrompt;
    return std::map<std::string, std::string>{{"prompt", caption.video_prompt}};
  };
  const auto make_task = [&](Backend& backend, Workers& workers, int most_rows) {
    caption.frames = frames_for(options.visual, backend.abilities());
    caption.most_requests = options.segment_seconds ? options.job.server.spare_media_requests(most_rows) : most_rows;
    return make_caption_task(backend, workers, caption);
  };
  return runner(options.job, {.inputs = inputs,
                              .settings = caption_settings(options, caption),
                              .make_task = make_task,
                              .add_to_summary = add_caption_summary,
                              .most_rows = most_visual_rows,
                              .print_record = print_caption,
                              .fit_to_model = fit_to_model});
}

}  // namespace

Command caption_command(const JobRunner& runner) {
  const auto options = std::make_shared<Options>();
  std::vector<FlagGroup> groups =
      job_flags(options->job, {{"max-new-tokens", kNewTokensHelp},
                               {"batch", "The most clips or segments in the model at once (two for each thread)"}});
  groups.insert(
      groups.begin(),
      {film_flags(*options), chat_flags(options->chat, "What to ask (a description, then events with their times)")});
  return {.name = "caption",
          .summary = "Describe videos and images, and list a video's events with their times",
          .operands = "INPUT...",
          .max_operands = SIZE_MAX,
          .details =
              "An INPUT is a video or image file, a folder, a quoted pattern, a tar shard, a manifest\n"
              "or a Parquet table.\n\n"
              "Examples:\n"
              "  headrace caption clips/ -o captions\n"
              "  headrace caption film.mp4 --segment-seconds 10 --export film.vtt\n",
          .groups = std::move(groups),
          .takes_profile = true,
          .run = [options, runner](const std::vector<std::string>& inputs) { return run(*options, inputs, runner); }};
}

}  // namespace headrace
