#include "headrace/engine/scheduler.h"

#include <algorithm>
#include <ranges>

#include "headrace/base/error.h"
#include "headrace/base/hash.h"

namespace headrace {
namespace {

std::vector<uint64_t> keys_of(const Pass& pass) {
  std::vector<uint64_t> keys(pass.prompt.begin(), pass.prompt.end());
  for (const PlacedMedia& placed : pass.media) {
    for (int row = 0; row < placed.rows; ++row) keys[placed.first_position + row] = mix(placed.hash, row);
  }
  return keys;
}

}  // namespace

void Scheduler::add(int request, Pass pass) {
  Running& running = running_.emplace_back(Running{.request = request, .pass = std::move(pass)});
  if (running.pass.reuse) running.keys = keys_of(running.pass);
  running.first_answers = {running.pass.probes.size()};
  for (size_t twig = 0; twig < running.pass.twigs.size(); ++twig) {
    running.children.emplace(running.pass.twigs[twig].parent, twig);
    running.first_answers.push_back(running.first_answers.back() + running.pass.twigs[twig].probes.size());
  }
}

void Scheduler::remove(int request) {
  const auto running = std::ranges::find(running_, request, &Running::request);
  release(*running);
  running_.erase(running);
}

bool Scheduler::start(Running& running) {
  const Pass& pass = running.pass;
  // A position whose logits are wanted has to be computed.
  const size_t most = pass.probes.empty() ? pass.prompt.size() - 1 : pass.probes.front().row;
  PageTable table = prefixes_.find(std::span(running.keys).first(pass.reuse ? most : 0), pages_);
  const int known = static_cast<int>(table.size()) * kPageTokens;

  // For as far as it got before, and with a page to spare for each pass, so that it need not soon give way again.
  const int positions = static_cast<int>(pass.prompt.size()) - known + running.told * pass.beam;
  const auto wanted = ceil_div(positions, kPageTokens) + std::ssize(running_);
  if (pages_.in_use() + wanted > limits_.pages) prefixes_.trim(0, pages_);
  if (pages_.in_use() + wanted > limits_.pages && &running != &running_.front()) {
    pages_.release(table);
    return false;
  }
  running.readings.push_back({.tokens = std::span(pass.prompt).subspan(known),
                              .probes = pass.probes,
                              .position = known,
                              .table = std::move(table)});
  running.outcome = {.reused_tokens = known};
  running.outcome.probes.resize(running.first_answers.back());
  if (pass.rules != nullptr) running.search.emplace(pass, running.told);
  return true;
}

void Scheduler::release(Running& running) {
  for (Reading& reading : running.readings) pages_.release(reading.table);
  for (PageTable& table : running.tables) pages_.release(table);
  running.readings.clear();
  running.tables.clear();
  prefixes_.trim(limits_.idle_pages, pages_);
}

// Results do not depend on the batch, so a pass that starts again takes the same course.
void Scheduler::make_room() {
  if (pages_.in_use() > limits_.pages) prefixes_.trim(0, pages_);
  for (Running& running : running_ | std::views::drop(1) | std::views::reverse) {
    if (pages_.in_use() <= limits_.pages) return;
    if (!running.started()) continue;
    if (running.search) running.told = std::max(running.told, running.search->length());
    release(running);
    prefixes_.trim(0, pages_);
  }
}

void Scheduler::add_sequence(const Pass& pass, PageTable& table, int first_position, std::span<const int> tokens) {
  const int rows = static_cast<int>(tokens.size());
  pages_.prepare_to_write(table, first_position, rows, plan_.copies);
  plan_.tokens.insert(plan_.tokens.end(), tokens.begin(), tokens.end());
  plan_.sequences.push_back({rows, first_position, &table});
  plan_.layouts.push_back(pass.media);
}

int Scheduler::plan_media(const Pass& pass, int position, int wanted) {
  const auto end_of = [](const PlacedMedia& placed) { return placed.first_position + placed.rows; };
  const auto next = std::ranges::upper_bound(pass.media, position, {}, end_of);
  if (next == pass.media.end() || next->first_position >= position + wanted) return wanted;
  const int first = std::max(position, next->first_position);
  if (!plan_.media.empty()) return first - position;
  plan_.media.push_back({.first_row = static_cast<int>(plan_.tokens.size()) + first - position,
                         .rows = end_of(*next) - first,
                         .skipped = first - next->first_position,
                         .media = &*next,
                         .reuse = pass.reuse});
  // All of it, and the text up to the one after it.
  const int further = next + 1 == pass.media.end() ? wanted : (next + 1)->first_position - position;
  return std::max(end_of(*next) - position, std::min(wanted, further));
}

void Scheduler::plan_reading(Running& running, Reading& reading, int& budget) {
  reading.rows = std::min(budget, static_cast<int>(reading.tokens.size()));
  if (reading.twig == Twig::kPrompt) reading.rows = plan_media(running.pass, reading.position, reading.rows);
  if (reading.rows == 0) return;
  budget -= reading.rows;

  const int first_row = static_cast<int>(plan_.tokens.size());
  add_sequence(running.pass, reading.table, reading.position, reading.tokens.first(reading.rows));
  const int read = reading.position - reading.first_position;
  for (LogitQuery probe : reading.probes) {
    if (probe.row >= read + reading.rows) break;
    probe.row += first_row - read;
    plan_.queries.push_back(probe);
    ++reading.asked;
  }
  if (running.search && reading.rows == std::ssize(reading.tokens)) {
    running.search->ask(0, first_row + reading.rows - 1, plan_.queries);
  }
}

void Scheduler::plan_hypotheses(Running& running) {
  for (int i = 0; i < std::ssize(running.tables); ++i) {
    running.search->ask(i, static_cast<int>(plan_.tokens.size()), plan_.queries);
    add_sequence(running.pass, running.tables[i], running.position,
                 std::span(running.search->live()[i].tokens).last(1));
  }
}

const StepPlan& Scheduler::plan() {
  plan_.copies.clear();
  plan_.tokens.clear();
  plan_.sequences.clear();
  plan_.shares.clear();
  plan_.queries.clear();
  plan_.media.clear();
  plan_.layouts.clear();
  make_room();
  int usual = limits_.prompt_tokens;
  int express = limits_.prompt_tokens / 2;
  for (Running& running : running_) {
    const size_t first_row = plan_.tokens.size();
    const size_t first_query = plan_.queries.size();
    int& budget = usual <= 0 && std::ssize(running.pass.prompt) <= express ? express : usual;
    // A pass that has to wait keeps later ones waiting, or it might never find room.
    if (!running.started() && budget > 0 && !start(running)) usual = express = 0;
    const auto turn_of = [&](const Reading& reading) {
      return reading.twig == Twig::kPrompt ? 0 : running.pass.twigs[reading.twig].turn;
    };
    const auto earliest = std::ranges::min_element(running.readings, {}, turn_of);
    for (Reading& reading : running.readings) {
      if (budget <= 0) break;
      if (turn_of(reading) == turn_of(*earliest)) plan_reading(running, reading, budget);
    }
    plan_hypotheses(running);
    running.questions = static_cast<int>(plan_.queries.size() - first_query);
    if (const int rows = static_cast<int>(plan_.tokens.size() - first_row); rows > 0) {
      plan_.shares.push_back({running.request, rows, running.pass.trace ? &running.outcome.trace : nullptr});
    }
  }
  return plan_;
}

void Scheduler::branch_out(Running& running, Reading& finished) {
  const auto [first, last] = running.children.equal_range(finished.twig);
  for (const size_t index : std::ranges::subrange(first, last) | std::views::values) {
    const Twig& twig = running.pass.twigs[index];
    running.readings.push_front({.twig = static_cast<int>(index),
                                 .tokens = twig.tokens,
                                 .probes = twig.probes,
                                 .first_position = finished.position,
                                 .position = finished.position,
                                 .next_answer = running.first_answers[index],
                                 .table = pages_.fork(finished.table)});
  }
  if (running.search) {
    running.tables = {pages_.fork(finished.table)};
    running.position = finished.position;
  }
  pages_.release(finished.table);
}

std::span<const LogitSummary> Scheduler::advance_readings(Running& running, std::span<const LogitSummary> answers) {
  for (auto reading = running.readings.begin(); reading != running.readings.end();) {
    const int asked = std::exchange(reading->asked, 0);
    std::ranges::copy(answers.first(asked), running.outcome.probes.begin() + reading->next_answer);
    answers = answers.subspan(asked);
    reading->probes = reading->probes.subspan(asked);
    reading->next_answer += asked;

    const int rows = std::exchange(reading->rows, 0);
    reading->tokens = reading->tokens.subspan(rows);
    reading->position += rows;
    if (rows > 0 && reading->twig == Twig::kPrompt && running.pass.reuse) {
      prefixes_.keep(std::span(running.keys).first(reading->position), reading->table, pages_);
    }
    if (!reading->tokens.empty()) {
      ++reading;
      continue;
    }
    branch_out(running, *reading);
    reading = running.readings.erase(reading);
  }
  return answers;
}

bool Scheduler::advance_search(Running& running, std::span<const LogitSummary> answers) {
  running.search->advance(answers);
  const auto live = running.search->live();
  if (live.empty()) {
    running.search->write_best(running.outcome);
    return false;
  }
  if (running.pass.beam > 1) {
    std::vector<PageTable> forks;
    for (const Search::Hypothesis& hypothesis : live) forks.push_back(pages_.fork(running.tables[hypothesis.parent]));
    for (PageTable& table : running.tables) pages_.release(table);
    running.tables = std::move(forks);
  }
  return true;
}

bool Scheduler::advance(Running& running, std::span<const LogitSummary> answers) {
  if (!running.started()) return true;
  if (!running.tables.empty()) ++running.position;
  answers = advance_readings(running, answers);
  return running.tables.empty() ? running.started() : advance_search(running, answers);
}

std::vector<Scheduler::Done> Scheduler::finish(std::span<const LogitSummary> answers) {
  std::vector<Done> done;
  for (auto running = running_.begin(); running != running_.end();) {
    const std::span<const LogitSummary> own = answers.first(running->questions);
    answers = answers.subspan(own.size());
    std::exception_ptr error;
    try {
      if (advance(*running, own)) {
        ++running;
        continue;
      }
    } catch (const RowError&) {
      error = std::current_exception();
    }
    release(*running);
    done.push_back({running->request, std::move(running->outcome), error});
    running = running_.erase(running);
  }
  return done;
}

}  // namespace headrace
