#include "headrace/models/decoder/answer_tree.h"

#include <cmath>
#include <deque>
#include <ranges>
#include <utility>

#include "headrace/base/error.h"

namespace headrace::decoder {

AnswerTree::Place AnswerTree::extend(Place from, std::span<const int> tokens, bool scored) {
  for (const int token : tokens) {
    const Place next = nodes_[from].children.try_emplace(token, nodes_.size()).first->second;
    if (next == std::ssize(nodes_)) nodes_.push_back({.parent = from, .token = token, .turn = turn_});
    nodes_[next].scored |= scored;
    from = next;
  }
  return from;
}

std::vector<AnswerTree::Place> AnswerTree::follow(Place place, std::vector<int>& tokens,
                                                  std::vector<LogitQuery>& probes, int vocabulary) {
  while (true) {
    const int row = static_cast<int>(tokens.size()) - 1;
    std::vector<Place> onward;  // a token that nothing follows need not pass through the network
    for (const Place child : std::views::values(nodes_[place].children)) {
      const Node& node = nodes_[child];
      if (!node.children.empty()) onward.push_back(child);
      if (!node.scored) continue;
      if (probes.empty() || probes.back().row != row) {
        probes.push_back({.row = row, .end = vocabulary, .candidates = 0});
        probed_.push_back(kRoot);
      }
      probes.push_back({.row = row, .begin = node.token, .end = node.token + 1, .candidates = 0});
      probed_.push_back(child);
    }
    if (onward.size() != 1) return onward;
    place = onward.front();
    tokens.push_back(nodes_[place].token);
  }
}

void AnswerTree::ask(Pass& pass, int vocabulary) {
  std::deque<std::pair<int, Place>> starts;  // of twigs, with their parents
  for (const Place fork : follow(kRoot, pass.prompt, pass.probes, vocabulary)) starts.emplace_back(Twig::kPrompt, fork);
  for (; !starts.empty(); starts.pop_front()) {
    const auto [parent, place] = starts.front();
    Twig& twig =
        pass.twigs.emplace_back(Twig{.parent = parent, .tokens = {nodes_[place].token}, .turn = nodes_[place].turn});
    for (const Place fork : follow(place, twig.tokens, twig.probes, vocabulary)) {
      starts.emplace_back(pass.twigs.size() - 1, fork);
    }
  }
}

void AnswerTree::read(std::span<const LogitSummary> probes) {
  double log_sum = 0;
  for (size_t i = 0; i < probes.size(); ++i) {
    if (probed_[i] == kRoot) {
      log_sum = probes[i].log_sum;
    } else {
      nodes_[probed_[i]].logprob = probes[i].max - log_sum;
    }
  }
}

double AnswerTree::logprob(Place from, Place to) const {
  double sum = 0;
  for (; to != from; to = nodes_[to].parent) sum += nodes_[to].logprob;
  if (!std::isfinite(sum)) throw RowError("the model's output is not a number");
  return sum;
}

}  // namespace headrace::decoder
