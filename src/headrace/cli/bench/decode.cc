#include <limits>
#include <memory>
#include <nlohmann/json.hpp>

#include "headrace/base/file_system.h"
#include "headrace/base/log.h"
#include "headrace/base/signals.h"
#include "headrace/base/system.h"
#include "headrace/cli/bench/commands.h"
#include "headrace/measure/stages/decode_results.h"

namespace headrace {
namespace {

constexpr int kMostWorkers = 1024;

struct Options {
  std::vector<int> workers;
  int shards = 20;
  int repeats = 1;
  DecodeOptions decode;
  ReportOptions report;
};

Setter set_counts(std::vector<int>& counts) {
  return [&counts](const std::string& value) {
    counts.clear();
    for (const auto part : std::views::split(value, ',')) {
      int count = 0;
      set_number(count, 1, kMostWorkers)(std::string(trim(std::string_view(part.begin(), part.end()))));
      if (std::ranges::count(counts, count) > 0) throw UsageError("names {} twice.", count);
      counts.push_back(count);
    }
    if (counts.empty()) throw UsageError("must be a list, such as 1,2,4.");
  };
}

std::vector<int> doublings_up_to(int most) {
  std::vector<int> counts;
  for (int count = 1; count < most; count *= 2) counts.push_back(count);
  counts.push_back(most);
  return counts;
}

ChosenFiles choose_shards(const Options& options, const std::vector<std::string>& inputs) {
  ChosenFiles shards = choose_files(inputs, {.media = kind_of(options.decode.media)}, options.shards);
  const auto manifest = std::ranges::find(shards.entries, FileKind::manifest, &Entry::kind);
  if (manifest == shards.entries.end()) return shards;
  throw UsageError("{} is a manifest, which has no shards. Give the files that it names, or their folder.",
                   manifest->path().string());
}

// Shards that push each other out of the cache would leave each count a different part.
bool fit_in_cache(const std::vector<Entry>& shards) {
  uint64_t bytes = 0;
  for (const Entry& shard : shards) bytes += shard.listed_size;
  return bytes <= usable_memory_bytes() / 2;
}

Report report_of(const Options& options, const std::vector<std::string>& inputs, const ChosenFiles& shards,
                 const std::vector<WorkerRuns>& counts) {
  Report report = {.title = "Decode speed",
                   .clock =
                       "Opening and reading the shards, and decoding every sample: sound to mono floats at its own "
                       "rate, and chosen frames to RGB.",
                   .blocks = describe_decoding(counts, shards, usable_cores())};
  for (const std::string& input : inputs) report.facts.emplace_back("Input", input);
  const auto& [media, frames, cold] = options.decode;
  report.facts.insert(report.facts.end(),
                      {{"Shards", fmt::format("the first {} of {}", shards.entries.size(), shards.existing)},
                       {"Page cache", cold ? "dropped before each timing" : "filled before each timing"},
                       {"Repeats", fmt::to_string(options.repeats)}});
  if (!counts.empty() && counts[0].runs[0].decoded.video_seconds > 0) {
    report.facts.emplace_back("Frames", fmt::format("{} a second, up to {} a video", frames.fps, frames.max_frames));
  }
  return report;
}

void require_samples(const Decoded& decoded, DecodedMedia media) {
  if (decoded.samples > 0) return;
  if (decoded.failed > 0) throw UsageError("no sample could be decoded. The first: {}", decoded.first_error);
  if (media == DecodedMedia::video)
    throw UsageError("the shards hold no videos or images. For sound, leave out --media.");
  throw UsageError("the shards hold nothing to decode. For images, give --media video.");
}

int run(Options options, const std::vector<std::string>& inputs) {
  const ChosenFiles shards = choose_shards(options, inputs);
  if (options.workers.empty()) {
    options.workers = doublings_up_to(std::min(usable_cores(), static_cast<int>(shards.entries.size())));
  }
  if (!fit_in_cache(shards.entries) && !std::exchange(options.decode.cold, true)) {
    log::info("The shards are over half the size of the memory, so every timing is cold.");
  }
  const Reporter reporter("bench-decode", options.report.folder, options.report.json);
  const DeferredInterrupt deferred;
  std::vector<WorkerRuns> counts;
  bool interrupted = false;
  try {
    warm_decoder(shards.entries[0], options.decode);
    // The counts take turns, so that a machine that drifts favours none.
    for (int round = 0; round < options.repeats; ++round) {
      for (size_t at = 0; at < options.workers.size(); ++at) {
        log::status(fmt::format("Round {} of {}, --workers {}", round + 1, options.repeats, options.workers[at]));
        DecodeRun timing = time_decoding(shards.entries, options.workers[at], options.decode);
        require_samples(timing.decoded, options.decode.media);
        if (round == 0) counts.push_back({.workers = options.workers[at]});
        counts[at].runs.push_back(std::move(timing));
        reporter.update(report_of(options, inputs, shards, counts), decode_json(counts, shards));
      }
    }
  } catch (const Cancelled&) {
    interrupted = true;
  } catch (const Unreachable&) {
    log::status("");
    if (!counts.empty()) reporter.finish(report_of(options, inputs, shards, counts), decode_json(counts, shards), true);
    throw;
  }
  log::status("");
  reporter.finish(report_of(options, inputs, shards, counts), decode_json(counts, shards), interrupted);
  if (interrupted) return kInterruptedStatus;
  return counts[0].runs[0].decoded.failed > 0 ? kErrorRowsStatus : kDoneStatus;
}

FlagGroup decode_flags(Options& options) {
  constexpr int kMostRepeats = 1000;
  constexpr double kLeastFps = 0.0001;
  constexpr double kMostFps = 1000;
  constexpr int kMostFrames = 4096;
  DecodeOptions& decode = options.decode;
  return {"Decoding",
          {
              {"workers", "LIST", "The counts to time (1,2,4 and so on, up to the cores)", set_counts(options.workers)},
              {"shards", "N", "Take the first N that exist (20)", set_number(options.shards, 1)},
              {"repeats", "N", "Timings to take the median of (1)", set_number(options.repeats, 1, kMostRepeats)},
              {"cold", "", "Drop the shards from the page cache before each timing", set_switch(decode.cold)},
              {"media", "KIND", "audio, video, or auto: a film's pictures and any other file's sound (auto)",
               set_choice(
                   decode.media,
                   {{"auto", DecodedMedia::either}, {"audio", DecodedMedia::audio}, {"video", DecodedMedia::video}})},
              {"fps", "N", "Frames to decode for each second of video (1)",
               set_number(decode.frames.fps, kLeastFps, kMostFps)},
              {"max-frames", "N", "The most frames of one video (64)",
               set_number(decode.frames.max_frames, 1, kMostFrames)},
          }};
}

}  // namespace

Command bench_decode_command() {
  const auto options = std::make_shared<Options>();
  return {.name = "bench decode",
          .summary = "Time the decoding of audio or video for each count of workers",
          .operands = "INPUT...",
          .max_operands = std::numeric_limits<size_t>::max(),
          .details =
              "INPUT is tar shards, a shard inventory, Parquet shards or loose files.\n\n"
              "Example:\n  headrace bench decode 'shards/*.tar' --workers 1,2,4\n",
          .groups = {decode_flags(*options), report_flags(options->report)},
          .run = [options](const std::vector<std::string>& operands) { return run(*options, operands); }};
}

}  // namespace headrace
