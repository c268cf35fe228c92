#include <fstream>
#include <iostream>
#include <map>
#include <ranges>
#include <set>

#include "headrace/base/hash.h"
#include "headrace/base/terminal.h"
#include "headrace/base/url.h"
#include "headrace/cli/bench/trial_messages.h"
#include "headrace/cli/loaded_job.h"

namespace headrace {
namespace {

using Cause = TrialFailed::Cause;

class ForgetfulBackend final : public Backend {
 public:
  explicit ForgetfulBackend(std::shared_ptr<Backend> inner) : inner_(std::move(inner)) {}

  [[nodiscard]] Abilities abilities() const override { return inner_->abilities(); }
  void check(const RequestOptions& options) const override { inner_->check(options); }
  Future<Reply> submit(const Request& request) override {
    Request fresh = request;
    fresh.options.chat.reuse = false;
    return inner_->submit(fresh);
  }

 private:
  std::shared_ptr<Backend> inner_;
};

// What lasts from one run to the next.
struct Loaded {
  JobCall call;
  std::unique_ptr<Corpus> corpus;  // its rows may name files that go with it
  std::vector<Row> rows;
  LoadedModel model;
  bool warm_media = false;
};

// A sample is the rows whose places have the lowest hashes.
std::vector<Row> choose_rows(Source& source, const TrialOptions& options) {
  const bool sampled = options.sample_from > 0;
  std::map<uint64_t, Row> kept;
  for (int64_t place = 0; place < (sampled ? options.sample_from : options.rows); ++place) {
    std::optional<Row> row = source.next();
    if (!row) break;
    kept.emplace(sampled ? mix(0, place) : place, std::move(*row));
    if (std::ssize(kept) > options.rows) kept.erase(std::prev(kept.end()));
  }
  if (kept.empty()) throw UsageError("the input has no rows to measure on.");
  std::vector<Row> rows;
  rows.reserve(kept.size());
  for (Row& row : std::views::values(kept)) rows.push_back(std::move(row));
  return rows;
}

TrialFacts load(const TrialStart& start, Loaded& loaded) {
  loaded.call = start.call.job == "translate" ? start.call.with({{"no-reuse", "true"}}) : start.call;
  loaded.warm_media = start.options.warm_media;
  TrialFacts facts;
  call_job(loaded.call, [&](const JobOptions& options, const JobPlan& plan) {
    loaded.corpus = plan.open(plan.inputs, options.source);
    loaded.rows = choose_rows(*loaded.corpus, start.options);
    Job record = job_record(options);
    record.settings.insert(plan.settings.begin(), plan.settings.end());
    LoadedModel& model = loaded.model = load_model(options, plan, record);
    const Stopwatch clock;
    if (start.options.touch_weights) touch_weights();
    const double load_seconds = model.load_seconds + clock.seconds();
    if (!start.options.reuse) model.backend = std::make_shared<ForgetfulBackend>(model.backend);
    facts = {.model = model.name,
             .revision = record.settings["revision"],
             .precision = record.settings["precision"],
             .encoder_precision = record.settings["encoder_precision"],
             .isa = model.info.isa,
             .threads = model.info.threads,
             .workers = JobTask(options, plan, model).workers(),
             .batch = model.info.batch,
             .remote = model.backend->abilities().remote,
             .load_seconds = load_seconds};
    return kDoneStatus;
  });
  for (const Row& row : loaded.rows) facts.inputs.push_back(input_of(row));
  return facts;
}

// Otherwise whichever setting is the first to see a row pays for its disk. A file that cannot be read fails in its row.
void read_into_cache(const std::vector<Row>& rows, const std::vector<Client>& clients) {
  constexpr uint64_t kMostBytes = 64 << 20;
  std::set<std::pair<std::filesystem::path, uint64_t>> seen;
  const auto read = [&](const Media& media) {
    const auto* range = std::get_if<FileRange>(&media.bytes);
    if (range == nullptr || is_url(range->path.native()) || !seen.emplace(range->path, range->offset).second) return;
    std::error_code missing;
    if (!std::filesystem::is_regular_file(range->path, missing)) return;
    std::ifstream(range->path, std::ios::binary)
        .seekg(static_cast<std::streamoff>(range->offset))
        .ignore(static_cast<std::streamsize>(std::min(range->size.value_or(kMostBytes), kMostBytes)));
  };
  for (const int place : clients | std::views::join | std::views::join) {
    read(rows.at(place).media);
    std::ranges::for_each(rows[place].prompted.media, read);
  }
}

TrialRun run(const TrialRequest& request, const Loaded& loaded) {
  if (loaded.warm_media) read_into_cache(loaded.rows, request.clients);
  TrialRun done;
  call_job(request.applied_to(loaded.call), [&](const JobOptions& options, const JobPlan& plan) {
    JobTask work(options, plan, loaded.model);
    const Stopwatch clock;
    Served served =
        serve_clients(loaded.rows, request.clients, work.task(), work.limits(), [&] { return clock.seconds(); });
    done.seconds = served.seconds;
    done.request_seconds = std::move(served.request_seconds);
    const Schema schema = work.task().schema();
    for (const Record& record : served.records) done.results.push_back(result_of(schema, record));
    return kDoneStatus;
  });
  return done;
}

template <class Message>
void answer(const Message& message) {
  print_result(line_of(message) + '\n');
}

}  // namespace

int serve_trial() {
  // If the machine runs out of memory, the kernel is to end this process and no other.
  std::ofstream("/proc/self/oom_score_adj") << 1000;
  Loaded loaded;
  try {
    std::string line;
    if (std::getline(std::cin, line)) answer(load(message_in<TrialStart>(line), loaded));
    while (std::getline(std::cin, line) && !line.empty()) answer(run(message_in<TrialRequest>(line), loaded));
    return kDoneStatus;
  } catch (const UsageError& error) {
    answer(TrialFault{Cause::wrong_call, error.what()});
  } catch (const std::bad_alloc&) {
    answer(TrialFault{Cause::memory, "it ran out of memory"});
  } catch (const std::exception& error) {
    answer(TrialFault{Cause::error, error.what()});
  }
  return kStoppedStatus;
}

}  // namespace headrace
