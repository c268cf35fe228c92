#include "headrace/tasks/caption.h"

#include <random>

#include "headrace/tasks/caption_events.h"
#include "tasks/scripted_decoder.h"

namespace headrace {

void PrintTo(const TimedText& event, std::ostream* out) {
  *out << event.start << '-' << event.end << ' ' << event.text;
}

namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using Events = std::vector<TimedText>;

TEST(CaptionEvents, RangesAreReadAsModelsWriteThem) {
  for (const char* text : {
           "A hall.\n<1.5 - 64> A door opens",
           "A hall.\n\nEvents:\n<1.5s - 64s>: A door opens\n",
           "A hall.\r\n**Events:**\r\n- **00:01.5–01:04**: A door opens\r\n",
           "A hall.\n1. [0:00:01.500 — 0:01:04] - A door opens",
           "A hall.\n* (1.5 to 64 seconds) A door opens",
           "A hall.\n• 1.5 - 64: A door opens",
           "A hall.\n<1.5> - <64> A door opens",
           "A hall.\n00:00:01,500 --> 00:01:04,000\nA door opens",
           "A hall.\n- A door opens <1.5 - 64>",
           "A hall. Events: <1.5-64> A door opens",
       }) {
    const ParsedCaption caption = parse_caption(text, 100);
    EXPECT_EQ(caption.description, "A hall.") << text;
    EXPECT_EQ(caption.events, (Events{{1.5, 64, "A door opens"}})) << text;
  }
}

TEST(CaptionEvents, SeveralOnALineAreSplitAndAllAreSorted) {
  const ParsedCaption caption = parse_caption("<4 - 6> She sits, <0 - 4> She enters\nIt is night.", 10);
  EXPECT_EQ(caption.events, (Events{{0, 4, "She enters"}, {4, 6, "She sits"}}));
  EXPECT_EQ(caption.description, "It is night.");
}

TEST(CaptionEvents, WhatIsNoEventOfTheClipStaysInTheDescription) {
  for (const char* text :
       {"3-4 people wait.", "1990-1995: a war", "Two boys (8-9) play.", "<start - end> A text", "<12 - 15> Too late",
        "<5 - 2> Backwards", "<1 - 2>", "A\n\n  list of events:", "<1 - 2 cut"}) {
    const ParsedCaption caption = parse_caption(text, 10);
    EXPECT_EQ(caption.description, text);
    EXPECT_THAT(caption.events, IsEmpty()) << text;
  }
}

TEST(CaptionEvents, AnEndPastTheClipIsMovedToItsEnd) {
  EXPECT_EQ(parse_caption("<8 - 1:00> Rain", 9.5).events, (Events{{8, 9.5, "Rain"}}));
}

TEST(CaptionEvents, NoWordIsLostAndNoTimeLeavesTheClipWhateverTheText) {
  const std::array<const char*, 18> parts = {"<", ">", "[",  "]", " - ", "-",       "\n",        ":",  ".",
                                             " ", "1", "20", "w", "w",   "<1 - 2>", "0:03-0:30", "**", "s"};
  std::mt19937 random(5);
  for (int round = 0; round < 20'000; ++round) {
    std::string text;
    for (size_t count = random() % 16; count > 0; --count) text += parts[random() % parts.size()];
    const ParsedCaption caption = parse_caption(text, 10);
    std::string kept = caption.description;
    for (const auto& [start, end, words] : caption.events) {
      ASSERT_TRUE(0 <= start && start <= end && end <= 10) << text;
      kept += words;
    }
    ASSERT_EQ(std::ranges::count(kept, 'w'), std::ranges::count(text, 'w')) << text;
  }
}

// One frame, at the start of its stretch.
class Stretch final : public VideoReader {
 public:
  Stretch(Media media, double film_seconds, std::function<void(double)> decode)
      : media_(std::move(media)), film_seconds_(film_seconds), decode_(std::move(decode)) {}

  std::optional<Frame> next() override {
    decode_(media_.offset_seconds);
    if (!times_.empty()) return std::nullopt;
    times_.push_back(media_.offset_seconds);
    return Frame();
  }
  [[nodiscard]] double duration() const override {
    return media_.duration_seconds.value_or(film_seconds_ - media_.offset_seconds);
  }
  [[nodiscard]] double film_seconds() const override { return film_seconds_; }
  [[nodiscard]] bool has_sound() const override { return false; }
  [[nodiscard]] const std::vector<double>& times() const override { return times_; }
  [[nodiscard]] bool damaged() const override { return false; }

 private:
  Media media_;
  double film_seconds_;
  std::function<void(double)> decode_;
  std::vector<double> times_;
};

class CaptionTest : public ScriptedDecoder {
 protected:
  std::future<Record> caption(const Media& media = {.name = "a.mp4"}) {
    options_.open = [this](const Media& given, const FrameChoice& /*choice*/) {
      if (given.offset_seconds >= gone_at_) throw RowError("cannot open it");
      if (given.name.ends_with(".png")) return Visual{.still = std::make_shared<const Picture>()};
      return Visual{.video = std::make_shared<Stretch>(given, film_seconds_, decode_)};
    };
    if (!task_) task_ = make_caption_task(*this, workers_, options_);
    return start({.id = media.name, .media = media});
  }

  CaptionOptions options_ = {.video_prompt = "Film?", .still_prompt = "Still?"};
  double film_seconds_ = 25;
  double held_seconds_ = 1e9;
  double gone_at_ = 1e9;
  std::function<void(double)> decode_ = [this](double start) {
    if (start >= held_seconds_) throw Undecodable("no picture can be decoded");
  };
};

TEST_F(CaptionTest, TheDescriptionTheEventsAndTheReasoningGoToTheirColumns) {
  options_.system = "Be brief.";
  reply_->text = "<think>Perhaps <0 - 1> a cat?</think>A hall.\n<00:02 - 00:05> A dog";
  const Record record = caption().get();
  EXPECT_THAT(record.values, ElementsAre(Value("a.mp4"), Value("A hall."), Value(Events{{2, 5, "A dog"}}),
                                         Value("Perhaps <0 - 1> a cat?"), Value(25.0), Value(std::vector{0.0})));
  EXPECT_THAT(record.flags, IsEmpty());
  EXPECT_EQ(asked(0).prompt, "system: Be brief.\nuser: [video]Film?");
}

TEST_F(CaptionTest, MarlinsCaptionAfterATagThatItNeverClosesIsNoReasoning) {
  reply_->text = "<think>\nScene: A hall.\nEvents:\n<2.0 - 5.0> A dog";
  EXPECT_THAT(caption().get().values,
              ElementsAre(Value("a.mp4"), Value("Scene: A hall."), Value(Events{{2, 5, "A dog"}}), Value(), Value(25.0),
                          Value(std::vector{0.0})));
}

TEST_F(CaptionTest, AStillHasItsOwnPromptAndNoTimesOrSegments) {
  options_.segment_seconds = 1;
  reply_->text = "<0 - 1> A sign";
  EXPECT_THAT(caption({.name = "a.png"}).get().values,
              ElementsAre(Value("a.png"), Value("<0 - 1> A sign"), Value(Events()), Value(), Value(), Value()));
  EXPECT_EQ(asked(0).prompt, "user: [image]Still?");
}

TEST_F(CaptionTest, SegmentsArePutOnTheFilmsClockInOrderHoweverTheyFinish) {
  options_.segment_seconds = 10;
  options_.most_requests = 3;
  reply_.reset();
  std::future<Record> pending = caption();
  asked(2).reply.set_value({.text = "<1 - 9> It ends", .prompt_tokens = 1, .looping = true});
  asked(1).reply.set_value({.text = "A yard.", .prompt_tokens = 2, .truncated = true});
  asked(0).reply.set_value({.text = "A hall.\n<1 - 2> It starts", .prompt_tokens = 4});
  const Record record = pending.get();
  EXPECT_THAT(record.values, ElementsAre(Value("a.mp4"), Value("A hall.\nA yard.\nIt ends"),
                                         Value(Events{{1, 2, "It starts"}, {10, 20, "A yard."}, {21, 25, "It ends"}}),
                                         Value(), Value(25.0), Value(std::vector{0.0, 10.0, 20.0})));
  EXPECT_THAT(record.flags, ElementsAre("truncated", "looping"));
  EXPECT_EQ(record.prompt_tokens, 7);
}

TEST_F(CaptionTest, ASliverAtTheEndJoinsTheLastSegment) {
  options_.segment_seconds = 10;
  film_seconds_ = 20.5;
  EXPECT_EQ(caption().get().values[kEventsColumn], Value(Events{{0, 10, "A room."}, {10, 20.5, "A room."}}));
}

TEST_F(CaptionTest, OnlyTheStretchThatAManifestNamesIsSegmented) {
  options_.segment_seconds = 4;
  const Record record = caption({.name = "a.mp4", .offset_seconds = 10, .duration_seconds = 6}).get();
  EXPECT_EQ(record.values[kEventsColumn], Value(Events{{10, 14, "A room."}, {14, 16, "A room."}}));
}

TEST_F(CaptionTest, AllRowsShareOneBoundAndAShortRowDoesNotWaitForALongFilm) {
  options_.segment_seconds = 1;
  options_.most_requests = 2;
  reply_.reset();
  std::future<Record> film = caption();
  EXPECT_EQ(count_asked(), 2);
  std::future<Record> still = caption({.name = "a.png"});
  EXPECT_EQ(count_asked(), 2);
  asked(0).reply.set_value({});
  asked(1).reply.set_value({});
  EXPECT_EQ(count_asked(), 4);
  EXPECT_EQ(asked(3).prompt, "user: [image]Still?");
  EXPECT_DOUBLE_EQ(task_->partial_rows(), 2.0 / 25);
  for (size_t index = 2; index < 26; ++index) asked(index).reply.set_value({});
  film.get();
  still.get();
  EXPECT_NEAR(task_->partial_rows(), 0, 1e-9);
}

TEST_F(CaptionTest, AFilmThatHoldsLessThanItPromisesIsFlaggedAndOneThatHoldsNothingFails) {
  options_.segment_seconds = 10;
  film_seconds_ = 1e12;
  held_seconds_ = 15;
  const Record record = caption().get();
  EXPECT_THAT(record.flags, ElementsAre("damaged_input"));
  EXPECT_EQ(record.values[kEventsColumn], Value(Events{{0, 10, "A room."}, {10, 20, "A room."}}));
  held_seconds_ = 0;
  EXPECT_THROW(caption().get(), RowError);
}

TEST_F(CaptionTest, AFilmEndsAfter100BlindSegmentsHoweverManyAreInFlight) {
  options_.segment_seconds = 1;
  options_.most_requests = 200;
  film_seconds_ = 103;
  decode_ = [](double start) {
    if (start >= 1 && start <= 100) throw Undecodable("no picture can be decoded");
  };
  reply_.reset();
  std::future<Record> pending = caption();
  asked(2).reply.set_error(std::make_exception_ptr(TextTooLong("too long")));
  asked(1).reply.set_value({.text = "A yard."});
  asked(0).reply.set_value({.text = "A hall."});
  EXPECT_EQ(pending.get().values[kEventsColumn], Value(Events{{0, 1, "A hall."}}));
}

TEST_F(CaptionTest, ASegmentThatCannotBeOpenedFailsItsRow) {
  options_.segment_seconds = 10;
  gone_at_ = 20;
  EXPECT_THROW(caption().get(), RowError);
}

TEST_F(CaptionTest, CancellingStopsTheDecodingOfAVideo) {
  decode_ = [this](double /*start*/) { task_->cancel(); };
  EXPECT_THROW(caption().get(), Cancelled);
}

TEST_F(CaptionTest, ASegmentThatTheModelRefusesFailsItsRow) {
  options_.segment_seconds = 15;
  reply_.reset();
  std::future<Record> pending = caption();
  asked(0).reply.set_value({.text = "A hall."});
  asked(1).reply.set_error(std::make_exception_ptr(RowError("refused")));
  EXPECT_THROW(pending.get(), RowError);
}

TEST_F(CaptionTest, CancellingStopsTheRequestsInFlightAndStartsNoMore) {
  options_.segment_seconds = 1;
  reply_.reset();
  std::future<Record> pending = caption();
  Asked first = asked(0);
  task_->cancel();
  EXPECT_TRUE(first.stop.stop_requested());
  first.reply.set_error(std::make_exception_ptr(Cancelled()));
  EXPECT_THROW(pending.get(), Cancelled);
  EXPECT_EQ(count_asked(), 1);
}

}  // namespace
}  // namespace headrace
