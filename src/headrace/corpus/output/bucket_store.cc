#include <algorithm>
#include <deque>
#include <map>
#include <mutex>
#include <random>

#include "headrace/base/background.h"
#include "headrace/base/file_system.h"
#include "headrace/base/log.h"
#include "headrace/base/system.h"
#include "headrace/corpus/buckets/arrow_file.h"
#include "headrace/corpus/output/store.h"

namespace headrace {
namespace {

constexpr size_t kFilesAhead = 32;
constexpr size_t kUploadsAtOnce = 8;
constexpr double kLogSeconds = 60;

using OpenFile = std::shared_ptr<arrow::io::RandomAccessFile>;

// A bucket has no locks, so no shard is ever seen to run. A put that is tried again has the same name and the same
// bytes, so it cannot double a row.
class BucketStore final : public Store {
 public:
  explicit BucketStore(std::string url) : url_(std::move(url)), system_(open_file_system(url_)) {}

  [[nodiscard]] const std::string& location() const override { return url_; }

  void check_writable() const override {
    const std::string probe = url_of(fmt::format(".part-probe.{:08x}.tmp", std::random_device()()));
    try {
      system_->write(probe, "probe");
    } catch (const Unreachable& error) {
      throw UsageError("{}", error.what());
    }
    try {
      system_->remove(probe);
    } catch (const UsageError&) {
      log::warn("the keys may not delete in {}, so {} stays there.", url_, probe);
    }
  }

  [[nodiscard]] std::vector<std::string> list(std::string_view folder) const override {
    const std::vector<FileEntry> entries = system_->list(url_of(folder), false);
    std::vector<std::string> names;
    const std::scoped_lock lock(mutex_);
    for (const FileEntry& entry : entries) {
      names.push_back(entry.url.substr(entry.url.rfind('/') + 1));
      if (entry.url.ends_with(".parquet")) sizes_[entry.url] = entry.size;
    }
    std::ranges::sort(names);
    return names;
  }

  void expect(std::vector<std::string> names) const override {
    const std::scoped_lock lock(mutex_);
    opening_.clear();
    expected_.assign(std::move_iterator(names.begin()), std::move_iterator(names.end()));
    open_ahead();
  }

  [[nodiscard]] OpenFile open(std::string_view name) const override {
    std::unique_lock lock(mutex_);
    const auto found = std::ranges::find(opening_, name, &Opening::name);
    Background<OpenFile> file = found == opening_.end() ? start_opening(name) : std::move(found->file);
    if (found != opening_.end()) opening_.erase(opening_.begin(), found + 1);
    open_ahead();
    lock.unlock();
    return file.get();
  }

  [[nodiscard]] std::optional<std::string> get(std::string_view name) const override {
    return system_->read(url_of(name), 0, std::nullopt);
  }

  void put(std::string_view name, std::string_view bytes) override { system_->write(url_of(name), bytes); }

  void put_soon(std::vector<NamedBytes> files) override {
    if (uploads_.size() == kUploadsAtOnce) end_upload();
    uploads_.emplace_back([this, files = std::move(files)] {
      for (const auto& [name, bytes] : files) put(name, bytes);
    });
  }

  void check_puts() override {
    while (!uploads_.empty() && uploads_.front().ready()) end_upload();
  }

  void wait_for_puts() override {
    put_log();
    while (!uploads_.empty()) end_upload();
    if (log_upload_) end_log_upload();
  }

  // There is no appending, so the whole log is put again.
  void append(std::string_view name, std::string_view bytes) override {
    if (name != log_.name) {
      put_log();
      log_ = {.name = std::string(name)};
    }
    log_.bytes += bytes;
    log_grew_ = true;
    if (log_age_.seconds() >= kLogSeconds) put_log();
  }

  void remove(std::string_view name) override { system_->remove(url_of(name)); }

  void move(std::string_view name, std::string_view to) override {
    if (const std::optional<std::string> bytes = get(name)) put(to, *bytes);
    remove(name);
  }

  [[nodiscard]] std::vector<Shard> running() const override { return {}; }

  void claim(Shard /*shard*/, const std::function<void(const std::vector<Shard>&)>& enter) override { enter({}); }

 private:
  struct Opening {
    std::string name;
    Background<OpenFile> file;
  };

  [[nodiscard]] std::string url_of(std::string_view name) const {
    return name == "." ? url_ : fmt::format("{}/{}", url_, name);
  }

  // Reading the last byte fetches Parquet's footer, and the whole of a small file.
  [[nodiscard]] Background<OpenFile> start_opening(std::string_view name) const {
    const auto listed = sizes_.find(url_of(name));
    const std::optional<uint64_t> size = listed == sizes_.end() ? std::nullopt : std::optional(listed->second);
    return Background<OpenFile>([url = url_of(name), size]() -> OpenFile {
      try {
        auto file = std::make_unique<InputFile>(url, size);
        if (std::byte last{}; file->size() > 0) file->read_at(file->size() - 1, std::span(&last, 1));
        return arrow_file(std::move(file));
      } catch (const MissingFile&) {
        return nullptr;
      }
    });
  }

  void open_ahead() const {
    for (; !expected_.empty() && opening_.size() < kFilesAhead; expected_.pop_front()) {
      opening_.push_back({expected_.front(), start_opening(expected_.front())});
    }
  }

  void end_upload() {
    Background<void> upload = std::move(uploads_.front());
    uploads_.pop_front();
    upload.get();
  }

  // It has a thread of its own, so that a log's failure is never taken for a part's, nor the other way round.
  void put_log() {
    if (log_upload_) end_log_upload();
    log_age_ = {};
    if (std::exchange(log_grew_, false)) log_upload_.emplace([this, log = log_] { put(log.name, log.bytes); });
  }

  void end_log_upload() {
    try {
      std::exchange(log_upload_, std::nullopt)->get();
    } catch (const Error& error) {
      log::warn("{}. Some telemetry is lost.", error.what());
    }
  }

  std::string url_;
  std::shared_ptr<FileSystem> system_;

  mutable std::mutex mutex_;  // guards these three
  mutable std::map<std::string, uint64_t> sizes_;
  mutable std::deque<std::string> expected_;
  mutable std::deque<Opening> opening_;

  NamedBytes log_;
  bool log_grew_ = false;
  Stopwatch log_age_;
  std::optional<Background<void>> log_upload_;
  std::deque<Background<void>> uploads_;
};

}  // namespace

std::unique_ptr<Store> open_bucket_store(std::string url) { return std::make_unique<BucketStore>(std::move(url)); }

}  // namespace headrace
