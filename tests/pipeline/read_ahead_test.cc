#include "headrace/pipeline/read_ahead.h"

#include <gtest/gtest.h>

#include <condition_variable>
#include <deque>

#include "base/memory_files.h"
#include "base/std_future.h"

namespace headrace {
namespace {

// Holds each row until the test ends it.
class HeldRows final : public Task {
 public:
  [[nodiscard]] Schema schema() const override { return {}; }
  [[nodiscard]] std::vector<std::pair<std::string, Value>> totals() const override { return {}; }
  void cancel() override {}

  Future<Record> run(Row row) override {
    const std::scoped_lock lock(mutex_);
    rows_.emplace_back(std::move(row), Promise<Record>());
    most_held_ = std::max(most_held_, rows_.size());
    came_.notify_one();
    return rows_.back().second.future();
  }

  void wait_for(size_t rows) {
    std::unique_lock lock(mutex_);
    came_.wait(lock, [&] { return rows_.size() >= rows; });
  }

  // Returns its media's bytes, or else its path.
  std::string end_first() {
    wait_for(1);
    std::unique_lock lock(mutex_);
    auto [row, promise] = std::move(rows_.front());
    rows_.pop_front();
    lock.unlock();
    const auto* range = std::get_if<FileRange>(&row.media.bytes);
    std::string found = range != nullptr ? range->path.string() : *std::get<1>(row.media.bytes);
    row = {};
    promise.set_value({});
    return found;
  }

  [[nodiscard]] size_t most_held() {
    const std::scoped_lock lock(mutex_);
    return most_held_;
  }

 private:
  std::mutex mutex_;
  std::condition_variable came_;
  std::deque<std::pair<Row, Promise<Record>>> rows_;
  size_t most_held_ = 0;
};

struct Rig {
  explicit Rig(const ReadAheadOptions& options) : ahead(std::unique_ptr<Task>(task), options) {}

  std::future<Record> run(FileRange range) { return std_future(ahead.run({.media = {.bytes = std::move(range)}})); }

  HeldRows* task = new HeldRows;
  ReadAhead ahead;
};

TEST(ReadAhead, ALocalFileKeepsItsPathAndAsksForNoMoreRows) {
  Rig rig({.from_mounts = false});
  auto row = rig.run({.path = "/clips/a.wav"});
  EXPECT_EQ(rig.ahead.rows_ahead(), 0);
  EXPECT_EQ(rig.task->end_first(), "/clips/a.wav");
  row.get();
}

TEST(ReadAhead, RowsReachTheTaskInOrderAndWithinTheBytes) {
  std::map<std::string, std::string> files;
  for (char letter = 'a'; letter <= 'z'; ++letter) files[std::string("mem://a/") + letter] = std::string(100, letter);
  const auto system = MemoryFiles::serve(files);
  Rig rig({.max_rows = 20, .max_bytes = 400, .fetches = 100});
  std::vector<std::future<Record>> rows;
  rows.reserve(files.size());
  for (const auto& [url, bytes] : files) rows.push_back(rig.run({.path = url}));
  EXPECT_EQ(rig.ahead.rows_ahead(), 200);
  for (const auto& [url, bytes] : files) EXPECT_EQ(rig.task->end_first(), bytes);
  for (auto& row : rows) row.get();
  EXPECT_LE(rig.task->most_held(), 4);
}

TEST(ReadAhead, MembersOfATarShareLargeReads) {
  constexpr size_t kMemberBytes = 300'000;
  constexpr size_t kMembers = 30;
  const std::string tar = counting_bytes(kMembers * kMemberBytes);
  const auto system = MemoryFiles::serve({{"mem://a/0.tar", tar}});
  Rig rig({.max_rows = 2});
  std::vector<std::future<Record>> rows(kMembers);
  for (size_t at = 0; at < kMembers; ++at) rows[at] = rig.run({"mem://a/0.tar", at * kMemberBytes, kMemberBytes});
  for (size_t at = 0; at < kMembers; ++at) {
    EXPECT_TRUE(rig.task->end_first() == tar.substr(at * kMemberBytes, kMemberBytes)) << at;
  }
  for (auto& row : rows) row.get();
  EXPECT_EQ(system->reads().size(), 3);
  EXPECT_LE(rig.task->most_held(), 2);
}

TEST(ReadAhead, AFileThatIsLargeOrMissingIsLeftToItsDecoderAndAnOutageIsNoRowsFault) {
  const auto system = MemoryFiles::serve({{"mem://a/large", std::string(101, 'x')}});
  Rig rig({.max_bytes = 400});
  for (const char* url : {"mem://a/large", "mem://a/absent"}) {
    auto row = rig.run({.path = url});
    EXPECT_EQ(rig.task->end_first(), url);
    row.get();
  }
  EXPECT_THROW(rig.run({.path = "mem://never/down"}).get(), Unreachable);
}

TEST(ReadAhead, CancellingEndsTheRowsThatWait) {
  const auto system = MemoryFiles::serve({{"mem://a/1", "one"}, {"mem://a/2", "two"}});
  Rig rig({.max_rows = 1});
  auto first = rig.run({.path = "mem://a/1"});
  auto second = rig.run({.path = "mem://a/2"});
  rig.task->wait_for(1);
  rig.ahead.cancel();
  EXPECT_THROW(second.get(), Cancelled);
  EXPECT_EQ(rig.task->end_first(), "one");
  first.get();
}

}  // namespace
}  // namespace headrace
