#include "headrace/pipeline/read_ahead.h"

#include <algorithm>
#include <atomic>
#include <deque>
#include <thread>

#include "headrace/base/background.h"
#include "headrace/base/input_file.h"
#include "headrace/base/thread_name.h"
#include "headrace/base/url.h"
#include "headrace/pipeline/fetch.h"

namespace headrace {
namespace {

// A tar's smaller members are cut from blocks of this size.
constexpr uint64_t kBlockBytes = 4 << 20;

// One fetch, which rows that follow each other may share.
struct Piece {
  FileRange range;
  int64_t row = 0;  // the first that needs it
  bool done = false;
  SharedBytes bytes;
  std::exception_ptr failure;
};

struct Need {
  Media* media = nullptr;
  std::vector<std::shared_ptr<Piece>> pieces;
  bool in_blocks = false;
};

struct Waiting {
  std::vector<std::shared_ptr<Piece>> pieces;
  Promise<std::monostate> turn;
};

void fill(const Need& need) {
  for (const auto& piece : need.pieces) {
    if (piece->failure) std::rethrow_exception(piece->failure);
    if (!piece->bytes) return;
  }
  if (!need.in_blocks) {
    need.media->bytes = need.pieces[0]->bytes;
    return;
  }
  const FileRange& range = std::get<FileRange>(need.media->bytes);
  std::string member;
  member.reserve(*range.size);
  for (const auto& piece : need.pieces) {
    const uint64_t start = range.offset + member.size() - piece->range.offset;
    if (start > piece->bytes->size()) return;
    member.append(*piece->bytes, start, *range.size - member.size());
  }
  if (member.size() < *range.size) return;
  // It keeps a block alive, so that the budget counts it.
  const auto kept = std::make_shared<std::pair<std::string, SharedBytes>>(std::move(member), need.pieces[0]->bytes);
  need.media->bytes = SharedBytes(kept, &kept->first);
}

}  // namespace

struct ReadAhead::State {
  // Once one file was on a mount, every file is taken to be, since asking a mount is slow too.
  bool is_slow(const std::string& path) {
    if (is_url(path)) return true;
    if (!options.from_mounts || met_mount) return met_mount;
    const std::string_view folder = std::string_view(path).substr(0, path.rfind('/') + 1);
    if (folder != fast_folder) met_mount = disk_of(fast_folder.emplace(folder)) != Disk::local;
    return met_mount;
  }

  std::shared_ptr<Piece> piece_of(const FileRange& range) {
    if (!last || last->range.path != range.path || last->range.offset != range.offset ||
        last->range.size != range.size) {
      last = unfetched.emplace_back(std::make_shared<Piece>(range, next_row));
    }
    return last;
  }

  void add_need(Media& media, std::vector<Need>& needs) {
    const auto* range = std::get_if<FileRange>(&media.bytes);
    if (range == nullptr || range->path.empty() || range->size == 0 || !is_slow(range->path.native())) return;
    Need& need = needs.emplace_back(&media);
    need.in_blocks = range->size && *range->size < kBlockBytes && is_url(range->path.native());
    if (!need.in_blocks) return need.pieces.push_back(piece_of(*range));
    for (uint64_t at = range->offset / kBlockBytes * kBlockBytes; at < range->offset + *range->size;
         at += kBlockBytes) {
      need.pieces.push_back(piece_of({.path = range->path, .offset = at, .size = kBlockBytes}));
    }
  }

  // The row counts as running once this has succeeded. Nothing if it does already.
  std::optional<Future<std::monostate>> queue(Row& row, std::vector<Need>& needs) {
    const std::scoped_lock lock(mutex);
    if (cancelled) throw Cancelled();
    add_need(row.media, needs);
    for (Media& media : row.prompted.media) add_need(media, needs);
    if (!active && needs.empty()) {
      ++running;
      return std::nullopt;
    }
    if (!active.exchange(true)) dispatcher = std::jthread([this](const std::stop_token& stop) { dispatch(stop); });
    ++next_row;
    Waiting& added = waiting.emplace_back();
    for (const Need& need : needs) {
      added.pieces.insert(added.pieces.end(), need.pieces.begin(), need.pieces.end());
      if (std::ssize(fetchers) < options.fetches) {
        fetchers.emplace_back([this](const std::stop_token& stop) { fetch_all(stop); });
      }
      wanted.notify_one();
    }
    changed.notify_one();
    return added.turn.future();
  }

  void fetch_all(const std::stop_token& stop) {
    name_this_thread("fetch");
    this_thread_stop() = stop;
    std::unique_lock lock(mutex);
    while (wanted.wait(lock, stop, [this] { return !unfetched.empty(); })) {
      const std::shared_ptr<Piece> piece = std::move(unfetched.front());
      unfetched.pop_front();
      if (!unfetched.empty()) wanted.notify_one();
      lock.unlock();
      try {
        piece->bytes = fetch(piece->range, piece->row, *budget);
      } catch (...) {
        piece->failure = std::current_exception();
      }
      lock.lock();
      piece->done = true;
      changed.notify_one();
    }
  }

  void dispatch(const std::stop_token& stop) {
    name_this_thread("dispatch");
    const auto may_start = [this] {
      budget->set_front(next_row - std::ssize(waiting), running == 0);
      if (waiting.empty()) return false;
      const auto is_done = [](const auto& piece) { return piece->done; };
      return cancelled || (running < options.max_rows && std::ranges::all_of(waiting.front().pieces, is_done));
    };
    std::unique_lock lock(mutex);
    while (changed.wait(lock, stop, may_start)) {
      Promise<std::monostate> turn = std::move(waiting.front().turn);
      waiting.pop_front();
      const bool given_up = cancelled;
      if (!given_up) ++running;
      lock.unlock();
      if (given_up) {
        turn.set_error(std::make_exception_ptr(Cancelled()));
      } else {
        turn.set_value({});
      }
      lock.lock();
    }
  }

  void end_row() {
    const std::scoped_lock lock(mutex);
    --running;
    if (active) changed.notify_one();
  }

  ReadAheadOptions options;
  std::shared_ptr<FetchBudget> budget;
  std::atomic<bool> active = false;

  std::mutex mutex;  // guards the rest, and each piece's `done`
  std::condition_variable_any changed;
  std::condition_variable_any wanted;
  std::optional<std::string> fast_folder;
  bool met_mount = false;
  bool cancelled = false;
  int running = 0;
  int64_t next_row = 0;
  std::shared_ptr<Piece> last;
  std::deque<std::shared_ptr<Piece>> unfetched;
  std::deque<Waiting> waiting;
  std::vector<std::jthread> fetchers;
  std::jthread dispatcher;
};

ReadAhead::ReadAhead(std::unique_ptr<Task> task, const ReadAheadOptions& options)
    : task_(std::move(task)), state_(std::make_unique<State>()) {
  state_->options = options;
  state_->budget = std::make_shared<FetchBudget>(options.max_bytes);
}

ReadAhead::~ReadAhead() = default;

int ReadAhead::rows_ahead() const { return state_->active ? 2 * state_->options.fetches : 0; }

int64_t ReadAhead::rows_waiting() const {
  const std::scoped_lock lock(state_->mutex);
  return std::ssize(state_->waiting);
}

Future<Record> ReadAhead::run(Row row) {
  std::vector<Need> needs;
  if (std::optional<Future<std::monostate>> turn = state_->queue(row, needs)) co_await *turn;
  const std::unique_ptr<State, void (*)(State*)> running(state_.get(), [](State* state) { state->end_row(); });
  for (const Need& need : needs) fill(need);
  needs.clear();
  co_return co_await task_->run(std::move(row));
}

void ReadAhead::cancel() {
  {
    const std::scoped_lock lock(state_->mutex);
    state_->cancelled = true;
    state_->unfetched.clear();
    for (std::jthread& fetcher : state_->fetchers) fetcher.request_stop();
    state_->changed.notify_one();
  }
  task_->cancel();
}

}  // namespace headrace
