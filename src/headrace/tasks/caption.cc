#include "headrace/tasks/caption.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <deque>

#include "headrace/base/ascii.h"
#include "headrace/base/error.h"
#include "headrace/base/hash.h"
#include "headrace/tasks/caption_events.h"
#include "headrace/tasks/places.h"
#include "headrace/text/reasoning.h"

namespace headrace {
namespace {

// A file may promise hours that it does not hold.
constexpr int kMostBlindSegments = 100;

// The stretches of a row that are each one request.
struct Segments {
  Media whole;
  int64_t count = 1;
  double seconds = 0;

  // The last goes on to the end, which the file may understate.
  [[nodiscard]] Media at(int64_t index) const {
    if (count == 1) return whole;
    const double before = static_cast<double>(index) * seconds;
    Media media = whole;
    media.offset_seconds += before;
    if (index + 1 < count) {
      media.rough_duration = false;
      media.duration_seconds = seconds;
    } else if (media.duration_seconds) {
      *media.duration_seconds -= before;
    }
    return media;
  }
};

// What came of one request.
struct Seen {
  Reply reply;
  double start = 0;
  std::optional<double> seconds;  // absent for a still
  std::vector<double> times;
  bool damaged = false;
  std::exception_ptr unreadable;  // why there is no more than this
};

void add_paragraph(std::string& text, std::string_view more) {
  if (!more.empty()) text.append(text.empty() ? "" : "\n").append(more);
}

double to_millisecond(double seconds) { return std::round(seconds * 1000) / 1000; }

// A row's segments, put together in order.
struct Film {
  [[nodiscard]] bool ended() const { return blind_segments >= kMostBlindSegments; }

  void add(const Seen& seen, bool timed) {
    damaged |= seen.damaged;
    blind_segments = seen.unreadable ? blind_segments + 1 : 0;
    if (seen.unreadable) {
      if (!unreadable) unreadable = seen.unreadable;
      return;
    }
    ++replies;
    prompt_tokens += seen.reply.prompt_tokens;
    completion_tokens += seen.reply.completion_tokens;
    truncated |= seen.reply.truncated;
    looping |= seen.reply.looping;
    unknown_tokens |= seen.reply.unknown_tokens;
    Reasoned split = split_reasoning(seen.reply.text);
    // Marlin-2B opens the tag, and then writes its caption without closing it.
    if (split.answer.empty() && split.reasoning.value_or("").starts_with("Scene:"))
      split = {.answer = *split.reasoning};
    add_paragraph(reasoning, split.reasoning.value_or(""));
    if (!seen.seconds) return add_paragraph(caption, trim(split.answer));

    seconds = seconds.value_or(0) + *seen.seconds;
    times.insert(times.end(), seen.times.begin(), seen.times.end());
    auto [description, found] = parse_caption(split.answer, *seen.seconds);
    if (timed && found.empty() && !description.empty()) found.push_back({.end = *seen.seconds, .text = description});
    add_paragraph(caption, description);
    for (const auto& [start, end, text] : found) {
      if (description.empty()) add_paragraph(caption, text);
      events.push_back({to_millisecond(seen.start + start), to_millisecond(seen.start + end), text});
    }
  }

  std::string caption;
  std::vector<TimedText> events;
  std::string reasoning;
  std::optional<double> seconds;
  std::vector<double> times;
  int64_t replies = 0;
  int64_t prompt_tokens = 0;
  int64_t completion_tokens = 0;
  bool truncated = false;
  bool looping = false;
  bool unknown_tokens = false;
  bool damaged = false;
  int blind_segments = 0;  // in a row, up to now
  std::exception_ptr unreadable;
};

class Caption final : public Task {
 public:
  Caption(Backend& backend, Workers& workers, const CaptionOptions& options)
      : backend_(backend), workers_(workers), options_(options), places_(options.most_requests) {
    options_.request.kind = RequestKind::chat;
    backend.check(options_.request);
  }

  [[nodiscard]] Schema schema() const override {
    return {{"clip", ColumnType::text},      {"caption", ColumnType::text},  {"events", ColumnType::timed_text_list},
            {"reasoning", ColumnType::text}, {"duration", ColumnType::real}, {"frame_times", ColumnType::real_list}};
  }

  Future<Record> run(Row row) override {
    co_await workers_.resume();
    if (stop_.stop_requested()) throw Cancelled();
    const Segments segments = segments_of(row.media);
    const SearchOptions& search = options_.request.search;
    Film film = co_await watch_film(segments, search.temperature > 0 ? mix(search.seed, row.id) : search.seed);
    if (film.replies == 0) std::rethrow_exception(film.unreadable);
    co_return record_of(std::move(row), std::move(film));
  }

  void cancel() override { stop_.request_stop(); }

  [[nodiscard]] double partial_rows() const override { return partial_rows_; }

  [[nodiscard]] std::vector<std::pair<std::string, Value>> totals() const override {
    return {{"video_seconds", video_seconds_.load()}, {"frames", frames_.load()}};
  }

 private:
  [[nodiscard]] Segments segments_of(const Media& media) const {
    Segments segments{.whole = media, .seconds = options_.segment_seconds.value_or(0)};
    if (!options_.segment_seconds) return segments;
    const std::shared_ptr<VideoReader> video = options_.open(media, options_.frames).video;
    if (!video) return segments;
    const double rest = video->film_seconds() - media.offset_seconds;
    const double length = std::min(rest, media.duration_seconds.value_or(rest));
    // A sliver at the end joins the segment before it.
    const double count = std::ceil((length - std::min(1.0, segments.seconds / 4)) / segments.seconds);
    if (count > 1) segments.count = static_cast<int64_t>(std::min(count, 1e15));
    return segments;
  }

  Future<Film> watch_film(const Segments& segments, uint64_t seed) {
    const double share = 1 / static_cast<double>(segments.count);
    // Without an event, nothing would say which part of the film such a caption is of.
    const bool timed = options_.segment_seconds || segments.whole.offset_seconds > 0;
    Film film;
    std::deque<Future<Seen>> flying;
    std::exception_ptr failure;
    double done = 0;
    // After a failure it goes on until every segment has landed, since they use this task. Those that were in
    // flight when the film ended do not count, or its end would depend on how many there are.
    for (int64_t next = 0;;) {
      const bool more = next < segments.count && !failure && !film.ended();
      if (more && (flying.empty() || !flying.front().await_ready())) {
        Places::Place place = co_await places_.take();
        flying.push_back(watch(std::move(place), segments.at(next), mix(seed, next), share));
        ++next;
        continue;
      }
      if (flying.empty()) break;
      try {
        const Seen seen = co_await flying.front();
        done += share;
        if (!film.ended()) film.add(seen, timed);
      } catch (...) {
        if (!failure && !film.ended()) failure = std::current_exception();
      }
      flying.pop_front();
    }
    partial_rows_ -= done;
    if (failure) std::rethrow_exception(failure);
    co_return film;
  }

  Future<Seen> watch([[maybe_unused]] Places::Place place, Media media, uint64_t seed, double share) {
    co_await workers_.resume();
    if (stop_.stop_requested()) throw Cancelled();
    Seen seen{.start = media.offset_seconds};
    try {
      Future<Reply> pending = show(media, seed, seen);
      seen.reply = co_await pending;
    } catch (const Undecodable&) {
      seen = {.damaged = true, .unreadable = std::current_exception()};
    }
    co_await workers_.resume();
    partial_rows_ += share;
    co_return seen;
  }

  // The file is closed by the time that this returns.
  Future<Reply> show(const Media& media, uint64_t seed, Seen& seen) {
    VisualOpener opener(options_.frames, stop_.get_token(), options_.open);
    const MessagePart part = opener.open(media);
    Request request{.options = options_.request, .stop = stop_.get_token()};
    request.options.search.seed = seed;
    if (options_.system) request.messages.push_back({.role = Role::system, .parts = {*options_.system}});
    if (!is_video(part)) {
      request.messages.push_back({.parts = {part, options_.still_prompt}});
      return backend_.submit(request);
    }
    request.messages.push_back({.parts = {part, options_.video_prompt}});
    Future<Reply> pending = backend_.submit(request);
    const VideoReader& video = *opener.videos().front();
    seen.seconds = video.duration();
    seen.times = video.times();
    seen.damaged = video.damaged();
    return pending;
  }

  Record record_of(Row row, Film film) {
    Record record{
        .id = std::move(row.id), .prompt_tokens = film.prompt_tokens, .completion_tokens = film.completion_tokens};
    if (film.truncated) record.flags.emplace_back("truncated");
    if (film.looping) record.flags.emplace_back("looping");
    if (film.unknown_tokens) record.flags.emplace_back("unknown_tokens");
    if (film.damaged) record.flags.emplace_back("damaged_input");
    video_seconds_ += film.seconds.value_or(0);
    frames_ += std::ssize(film.times);
    record.values = {std::move(row.media.name),
                     std::move(film.caption),
                     std::move(film.events),
                     film.reasoning.empty() ? Value() : Value(std::move(film.reasoning)),
                     film.seconds ? Value(*film.seconds) : Value(),
                     film.times.empty() ? Value() : Value(std::move(film.times))};
    return record;
  }

  Backend& backend_;
  Workers& workers_;
  CaptionOptions options_;
  Places places_;
  std::stop_source stop_;

  std::atomic<double> partial_rows_ = 0;
  std::atomic<double> video_seconds_ = 0;
  std::atomic<int64_t> frames_ = 0;
};

}  // namespace

std::unique_ptr<Task> make_caption_task(Backend& backend, Workers& workers, const CaptionOptions& options) {
  return std::make_unique<Caption>(backend, workers, options);
}

}  // namespace headrace
