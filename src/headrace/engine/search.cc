#include "headrace/engine/search.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "headrace/base/error.h"
#include "headrace/base/hash.h"
#include "headrace/models/request.h"

namespace headrace {
namespace {

// Makes the nudges of a text into those of the text and one more token. `generated` is null within the prompt, which
// only the repetition penalty covers.
void penalise(std::vector<Nudge>& nudges, int token, const Penalties& penalties, const std::vector<int>* generated) {
  if (penalties.repetition == 1 && (generated == nullptr || penalties == Penalties())) return;
  auto nudge = std::ranges::lower_bound(nudges, token, {}, &Nudge::token);
  if (nudge == nudges.end() || nudge->token != token) nudge = nudges.insert(nudge, {token, penalties.repetition});
  if (generated == nullptr) return;
  const bool first = std::ranges::find(*generated, token) == generated->end();
  nudge->bias -= penalties.frequency + (first ? penalties.presence : 0);
}

}  // namespace

static_assert(kWidestBeam < kMostCandidates);

Search::Search(const Pass& pass, int told) : pass_(&pass), told_(told) {
  for (const int token : pass.prompt) penalise(live_[0].nudges, token, pass.penalties, nullptr);
}

void Search::ban_repeats(Hypothesis& hypothesis, std::span<const int> banned_anyway) {
  text_ = pass_->prompt;
  text_.insert(text_.end(), hypothesis.tokens.begin(), hypothesis.tokens.end());
  hypothesis.banned.assign(banned_anyway.begin(), banned_anyway.end());
  const std::span<const int> text = text_;
  const size_t lead = pass_->settings.no_repeat_ngram_size - 1;
  for (size_t first = 0; first + lead < text.size(); ++first) {
    if (std::ranges::equal(text.subspan(first, lead), text.last(lead))) hypothesis.banned.push_back(text[first + lead]);
  }
  std::ranges::sort(hypothesis.banned);
}

void Search::ask_apart(Hypothesis& hypothesis, const LogitQuery& query, std::vector<LogitQuery>& queries) {
  std::vector<int> banned(query.banned.begin(), query.banned.end());
  for (const Nudge& nudge : hypothesis.nudges) {
    if (!std::ranges::binary_search(query.banned, nudge.token)) hypothesis.apart.push_back(nudge.token);
  }
  banned.insert(banned.end(), hypothesis.apart.begin(), hypothesis.apart.end());
  std::ranges::sort(banned);
  hypothesis.banned = std::move(banned);
  queries.back().banned = hypothesis.banned;
  queries.back().nudges = {};
  for (const int token : hypothesis.apart) {
    queries.push_back({.row = query.row, .begin = token, .end = token + 1, .candidates = 0});
  }
}

void Search::ask(int hypothesis, int row, std::vector<LogitQuery>& queries) {
  const Rules::Ranges ranges = pass_->rules->allowed(live_[hypothesis].tokens);
  const bool no_repeats = pass_->settings.no_repeat_ngram_size > 0;
  if (no_repeats) ban_repeats(live_[hypothesis], ranges.queries[0].banned);
  for (LogitQuery query : std::span(ranges.queries).first(ranges.count)) {
    if (no_repeats) query.banned = live_[hypothesis].banned;
    query.row = row;
    query.candidates = std::max(query.candidates, candidates());
    query.temperature = pass_->temperature;
    query.seed = mix(pass_->seed, length_);
    query.nudges = live_[hypothesis].nudges;
    queries.push_back(query);
  }
  const LogitQuery last = queries.back();
  live_[hypothesis].apart.clear();
  if (pass_->beam > 1 && !last.nudges.empty()) ask_apart(live_[hypothesis], last, queries);
  if (pass_->likeliest > 0) {
    queries.push_back({.row = row, .end = last.end, .candidates = pass_->likeliest, .nudges = last.nudges});
  }
  asked_.push_back(ranges.count);
}

void Search::rank_extensions(std::span<const LogitSummary> answers) {
  extensions_.clear();
  for (int parent = 0; parent < std::ssize(live_); ++parent) {
    LogitSummary next = pass_->rules->combine(answers.first(asked_[parent]), candidates());
    pass_->rules->rerank(live_[parent].tokens, next, candidates());
    answers = answers.subspan(asked_[parent]);
    for (const Candidate& candidate : next.candidates()) {
      extensions_.push_back({parent, candidate.token, live_[parent].logprob + (candidate.logit - next.log_sum)});
    }
    for (const int token : live_[parent].apart) {
      const float penalised = (answers.front().max - next.log_sum) * pass_->penalties.repetition;
      extensions_.push_back({parent, token, live_[parent].logprob + penalised});
      answers = answers.subspan(1);
    }
  }
  asked_.clear();
  std::erase_if(extensions_, [](const Extension& extension) { return !(extension.logprob > kImpossible); });
  std::ranges::sort(extensions_, {}, [](const Extension& e) { return std::tuple(-e.logprob, e.parent, e.token); });
}

double Search::score(double logprob, int length) const {
  return logprob / std::pow(length + pass_->forced_tokens, pass_->settings.length_penalty);
}

bool Search::settled() const {
  const auto [penalty, early_stopping, ngram] = pass_->settings;
  if (std::ssize(finished_) < pass_->beam) return false;
  if (early_stopping == EarlyStopping::at_once) return true;
  const bool longest = early_stopping == EarlyStopping::never && penalty > 0;
  const int length = longest ? pass_->max_new_tokens + (pass_->forced_end ? 1 : 0) : length_;
  return score(live_.front().logprob, length) <= finished_.back().score;
}

void Search::finish(std::vector<int> tokens, double logprob, Ending ending) {
  const double own = score(logprob, length_ + (ending == Ending::truncated && pass_->forced_end ? 1 : 0));
  const auto place = std::ranges::find_if(finished_, [&](const Finished& other) { return other.score < own; });
  finished_.insert(place, {std::move(tokens), logprob, own, ending});
  if (std::ssize(finished_) > pass_->beam) finished_.pop_back();
}

void Search::advance(std::span<const LogitSummary> answers) {
  rank_extensions(answers);
  ++length_;
  const int beam = pass_->beam;
  int count = 0;
  next_.resize(beam);
  for (int rank = 0; rank < std::ssize(extensions_) && count < beam; ++rank) {
    const auto [parent, token, logprob] = extensions_[rank];
    if (pass_->rules->is_end(token)) {
      if (rank < beam) finish(live_[parent].tokens, logprob, Ending::natural);
      continue;
    }
    Hypothesis& longer = next_[count++];
    longer.tokens = live_[parent].tokens;
    longer.tokens.push_back(token);
    longer.logprob = logprob;
    longer.parent = parent;
    longer.nudges = live_[parent].nudges;
    penalise(longer.nudges, token, pass_->penalties, &live_[parent].tokens);
  }
  next_.resize(count);
  const double before = live_.front().logprob;
  std::swap(live_, next_);

  if (live_.empty()) {
    if (finished_.empty()) throw RowError("the model's output is not a number");
    return;
  }
  const Hypothesis& leader = live_.front();
  if (pass_->watch && length_ > told_ &&
      !pass_->watch(leader.tokens.back(), leader.logprob - before,
                    pass_->likeliest > 0 ? answers.back() : LogitSummary())) {
    finish(leader.tokens, leader.logprob, Ending::natural);
    live_.clear();
  } else if (settled()) {
    live_.clear();
  } else if (const bool looping = pass_->rules->is_looping(leader.tokens);
             looping || length_ == pass_->max_new_tokens) {
    finish(leader.tokens, leader.logprob, looping ? Ending::looping : Ending::truncated);
    live_.clear();
  }
}

void Search::write_best(Outcome& outcome) const {
  outcome.tokens = finished_.front().tokens;
  outcome.logprob = finished_.front().logprob;
  outcome.ending = finished_.front().ending;
}

}  // namespace headrace
