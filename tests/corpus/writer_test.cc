#include <sys/resource.h>

#include <csignal>
#include <latch>
#include <thread>

#include "corpus/output_folder.h"
#include "headrace/corpus/output/job_record.h"

namespace headrace {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::MatchesRegex;
using testing::SizeIs;

using Writer = OutputFolder;
using Resume = OutputFolder;

// While it lives, no file grows past `bytes`.
class FullDisk {
 public:
  explicit FullDisk(rlim_t bytes) : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit limit{.rlim_cur = bytes, .rlim_max = before_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  ~FullDisk() {
    setrlimit(RLIMIT_FSIZE, &before_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  void (*handler_)(int);
  rlimit before_{};
};

TEST_F(Writer, WritesAPartAndItsManifestEverySoManyRows) {
  options_.flush_rows = 2;
  OutputWriter writer = open();
  for (const char* id : {"a", "b", "c", "d", "e"}) writer.append(success(id));
  ASSERT_THAT(parts(), SizeIs(2));
  EXPECT_THAT(parts()[1], MatchesRegex(R"(part-[0-9]{13}-000001-[0-9a-f]{8}\.parquet)"));
  EXPECT_TRUE(fs::exists(manifest(parts()[1])));
}

TEST_F(Writer, WritesAPartEarlyWhenRowsAreLarge) {
  options_.flush_bytes = 1500;
  OutputWriter writer = open();
  writer.append(success("a", std::string(1000, 'a')));
  EXPECT_THAT(parts(), IsEmpty());
  writer.append(success("b", std::string(1000, 'b')));
  EXPECT_THAT(parts(), SizeIs(1));
}

TEST_F(Writer, WritesRowsThatHaveWaitedThoughNoMoreArrive) {
  options_.flush_seconds = 0.02;
  OutputWriter writer = open();
  writer.append(success("a"));
  std::this_thread::sleep_for(std::chrono::milliseconds(30));
  writer.tick({});
  EXPECT_THAT(parts(), SizeIs(1));
}

TEST_F(Writer, LogsWhatEachTwoSecondsAdded) {
  OutputWriter writer = open({.rank = 1, .world = 2});
  for (int second = 1; second <= 5; ++second) {
    writer.tick({.elapsed_s = 1.0 * second, .limit = 8, .inflight = 3, .rows = second * second, .tokens = 10 * second});
  }
  const fs::path log = fs::directory_iterator(folder_ / "__saturate/telemetry")->path();
  EXPECT_THAT(log.filename().string(), MatchesRegex(R"(telemetry-shard1-[0-9]{10}-[0-9a-f]{6}\.jsonl)"));
  EXPECT_EQ(
      read_file(log),
      R"({"t":2.0,"limit":8,"inflight":3,"waiting":null,"running":null,"bp":0,"ok":4,"input_bound":false,"tok_s":10.0}
{"t":4.0,"limit":8,"inflight":3,"waiting":null,"running":null,"bp":0,"ok":12,"input_bound":false,"tok_s":10.0}
)");
}

TEST_F(Writer, MarksAShardDoneOnlyWhenItsCountsAddUp) {
  const fs::path marker = folder_ / "__saturate/completions/shard-0.done";
  open().finish({.rows_total = 2, .rows_done_prior = 2});
  EXPECT_EQ(read_file(marker), "done");
  EXPECT_THAT([&] { open().finish({.rows_total = 3, .rows_done_prior = 2}); }, throws<Error>("resume"));
  EXPECT_FALSE(fs::exists(marker));
}

TEST_F(Writer, WithdrawsTheMarkersOfAnotherNumberOfShards) {
  const fs::path marker = folder_ / "__saturate/completions/shard-1.done";
  open({.rank = 1, .world = 2}).finish({});
  open({.rank = 0, .world = 2}).finish({});
  EXPECT_TRUE(fs::exists(marker));
  open({.rank = 0, .world = 3}).finish({});
  EXPECT_FALSE(fs::exists(marker));
}

TEST_F(Writer, RefusesARecordThatDoesNotFitTheColumns) {
  OutputWriter writer = open();
  EXPECT_THAT([&] { writer.append({.id = "a", .values = {1.5}}); }, throws<Error>("does not fit"));
  EXPECT_THAT([&] { writer.append({.id = "a"}); }, throws<Error>("does not fit"));
}

TEST_F(Writer, KeepsWhatWasFlushedWhenTheDiskFillsAndClaimsNoMore) {
  write_part({success("a")});
  {
    OutputWriter writer = open();
    writer.append(success("b"));
    {
      const FullDisk full(100);
      EXPECT_THAT([&] { writer.flush(); }, throws<Error>("Free some space"));
    }
    EXPECT_THROW(writer.finish({.rows_total = 1, .rows_processed = 1}), Error);
  }
  EXPECT_THAT(open_store(folder_)->list("."), ElementsAre("__headrace", "__saturate", parts()[0]));
  EXPECT_THAT(left_of({"a", "b"}), ElementsAre("b"));
}

TEST_F(Writer, TheEarlyCheckLeavesNothingBehind) {
  check_output({.folder = folder_ / "deep/down"});
  EXPECT_TRUE(fs::is_empty(root_));
  const FullDisk full(0);
  EXPECT_THROW(check_output(options_), UsageError);
  EXPECT_TRUE(fs::is_empty(root_));
}

TEST_F(Writer, TheEarlyCheckRefusesAFileAndAUrl) {
  write_file_atomically(folder_, "text");
  EXPECT_THAT([&] { check_output({.folder = folder_ / "below"}); }, throws<UsageError>("not a folder"));
  EXPECT_THAT([&] { check_output({.folder = "scheme://place"}); }, throws<UsageError>("neither a local file nor"));
}

TEST_F(Writer, RefusesShardsThatOverlapARunningOneUntilItEnds) {
  {
    const OutputWriter running = open({.rank = 0, .world = 2});
    EXPECT_THAT([&] { (void)open({.rank = 0, .world = 2}); }, throws<UsageError>("already running shard 0/2"));
    EXPECT_THAT([&] { (void)open({.rank = 1, .world = 3}); }, throws<UsageError>("overlap"));
    EXPECT_THAT([&] { check_output(options_); }, throws<UsageError>("overlap"));
    EXPECT_NO_THROW((void)open({.rank = 1, .world = 2}));
  }
  EXPECT_NO_THROW((void)open());
}

TEST_F(Writer, ShardsThatStartTogetherAllGetIn) {
  constexpr int kWorld = 8;
  std::latch start(kWorld);
  std::vector<std::string> ids;
  {
    std::vector<std::jthread> shards;
    for (int rank = 0; rank < kWorld; ++rank) {
      ids.push_back(std::to_string(rank));
      shards.emplace_back([&, rank] {
        start.arrive_and_wait();
        check_output({.folder = folder_, .shard = {.rank = rank, .world = kWorld}}, job_);
        OutputWriter writer = open({.rank = rank, .world = kWorld});
        (void)writer.resume();
        writer.append(success(std::to_string(rank)));
        writer.finish({});
      });
    }
  }
  EXPECT_THAT(open_store(folder_)->list("__saturate/completions"), SizeIs(2 * kWorld));
  EXPECT_THAT(left_of(ids), IsEmpty());
}

TEST_F(Writer, RemovesStaleTemporaryFilesButNoneThatARunningShardMayOwn) {
  const fs::path temporary = folder_ / ".part-1.parquet.0badf00d.tmp";
  {
    const OutputWriter running = open({.rank = 0, .world = 2});
    write_file_atomically(temporary, "half");
    write_file_atomically(folder_ / ".notes.tmp", "the user's");
    (void)open({.rank = 1, .world = 2});
    EXPECT_TRUE(fs::exists(temporary));
  }
  (void)open();
  EXPECT_FALSE(fs::exists(temporary));
  EXPECT_TRUE(fs::exists(folder_ / ".notes.tmp"));
}

TEST_F(Resume, NamesEachSettingThatDiffersAndIgnoresFacts) {
  write_part({success("a")});
  job_.facts["licence"] = "other";
  job_.settings["prompt"] = "";
  EXPECT_NO_THROW((void)open());
  job_.settings = {{"task", "transcribe"}, {"model", "tiny"}, {"language", "de"}};
  EXPECT_THAT([&] { (void)open(); },
              throws<UsageError>(R"(language was not set and is now "de"; model was "small" and is now "tiny")"));
}

TEST_F(Resume, TheEarlyCheckComparesOnlyTheSettingsThatAreKnown) {
  write_part({success("a")});
  EXPECT_NO_THROW(check_output(options_, {.settings = {{"task", "transcribe"}}}));
  EXPECT_THROW(check_output(options_, {.settings = {{"model", ""}}}), UsageError);
}

TEST_F(Resume, AnAllowedChangeKeepsTheEarlierSettingsOnRecord) {
  write_part({success("a")});
  job_.settings["model"] = "tiny";
  options_.allow_changed_settings = true;
  (void)open();
  const JobRecord record = read_job_record(*open_store(folder_)).value();
  EXPECT_EQ(record.job.settings.at("model"), "tiny");
  ASSERT_THAT(record.earlier, SizeIs(1));
  EXPECT_EQ(record.earlier[0].settings.at("model"), "small");
}

TEST_F(Resume, AFolderWithNoRowsTakesOtherSettingsUnlessAShardIsRunning) {
  {
    const OutputWriter running = open({.rank = 0, .world = 2});
    job_.settings["model"] = "tiny";
    EXPECT_THROW((void)open({.rank = 1, .world = 2}), UsageError);
  }
  EXPECT_NO_THROW((void)open());
}

TEST_F(Resume, RefusesANewerOrDamagedRecordEvenWhenChangesAreAllowed) {
  write_part({success("a")});
  options_.allow_changed_settings = true;
  write_file_atomically(folder_ / "__headrace/job.json", R"({"format_version": 2})");
  EXPECT_THAT([&] { (void)open(); }, throws<UsageError>("Upgrade"));
  write_file_atomically(folder_ / "__headrace/job.json", R"({"format_ver)");
  EXPECT_THAT([&] { (void)open(); }, throws<UsageError>("damaged"));
}

TEST_F(Resume, RefusesAColumnWhoseTypeClashesWithTheParts) {
  write_part({success("a")});
  schema_[0].type = ColumnType::real;
  EXPECT_THAT([&] { (void)open(); }, throws<UsageError>("columns of another job"));
}

TEST_F(Resume, RetriesOnlyIdsThatHaveNothingButErrors) {
  write_part({failure("a"), failure("b"), success("c"), failure("d", "")});
  write_part({success("a"), failure("c")});
  EXPECT_THAT(left_of({"a", "b", "c", "d", "e"}), ElementsAre("e"));
  EXPECT_THAT(left_of({"a", "b", "c", "d", "e"}, true), ElementsAre("b", "d", "e"));
}

TEST_F(Resume, APartCountsThoughItsManifestIsMissingOrCut) {
  fs::remove(manifest(write_part({success("a")})));
  fs::resize_file(manifest(write_part({success("b")})), 20);
  EXPECT_THAT(left_of({"a", "b", "c"}), ElementsAre("c"));
}

TEST_F(Resume, AManifestDoesNotCountIfItsPartIsGone) {
  const std::string part = write_part({success("a")});
  open({.rank = 1, .world = 2}).finish({});
  fs::remove(folder_ / part);
  EXPECT_EQ(open({.rank = 0, .world = 2}).resume().size(), 0);
  EXPECT_FALSE(fs::exists(manifest(part)));
  EXPECT_FALSE(fs::exists(folder_ / "__saturate/completions/shard-1.done"));
}

TEST_F(Resume, APartCutAtAnyLengthIsMovedAside) {
  const std::string kept = write_part({success("kept")});
  for (uintmax_t length = 0;; length += 97) {
    const std::string part = write_part({success("cut")});
    if (length >= fs::file_size(folder_ / part)) break;
    fs::resize_file(folder_ / part, length);
    testing::internal::CaptureStderr();
    EXPECT_THAT(left_of({"kept", "cut"}), ElementsAre("cut")) << length;
    EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr(part + ".bad"));
    EXPECT_THAT(parts(), ElementsAre(kept));
    EXPECT_EQ(fs::file_size(folder_ / "__headrace/unreadable" / (part + ".bad")), length);
  }
}

TEST_F(Resume, APartThatTheSystemWillNotOpenStopsTheRunAndStays) {
  write_part({success("a")});
  fs::create_symlink("part-0-0.parquet", folder_ / "part-0-0.parquet");  // a loop, which stops even root
  EXPECT_THAT([&] { (void)open().resume(); }, throws<Error>("part-0-0.parquet"));
  EXPECT_THAT(parts(), SizeIs(2));
}

TEST_F(Resume, KnowsAnIdThatIsNotUtf8Again) {
  write_part({success("caf\xe9.wav")});
  EXPECT_THAT(left_of({"caf\xe9.wav", "caf\xe8.wav"}), ElementsAre("caf\xe8.wav"));
}

}  // namespace
}  // namespace headrace
