#pragma once

#include <map>
#include <span>
#include <vector>

#include "headrace/models/session.h"

namespace headrace::decoder {

// The answers to be scored after one prompt, as a trie, so that the tokens they share are computed once.
class AnswerTree {
 public:
  // Where some tokens end.
  using Place = int;
  static constexpr Place kRoot = 0;

  // Only the probabilities of `scored` tokens are computed.
  Place extend(Place from, std::span<const int> tokens, bool scored);

  // What is added from here on is computed after what is there.
  void next_turn() { ++turn_; }

  // Adds to the pass, whose prompt is the root, what asks for those probabilities.
  void ask(Pass& pass, int vocabulary);
  void read(std::span<const LogitSummary> probes);

  // Of the scored tokens after `from`, up to `to`.
  [[nodiscard]] double logprob(Place from, Place to) const;

 private:
  struct Node {
    Place parent = kRoot;
    int token = 0;
    int turn = 0;
    bool scored = false;
    double logprob = 0;
    std::map<int, Place> children;
  };

  // Follows the trie from `place`, whose token is the last of `tokens`, until it forks. Returns the forks.
  std::vector<Place> follow(Place place, std::vector<int>& tokens, std::vector<LogitQuery>& probes, int vocabulary);

  int turn_ = 0;
  std::vector<Node> nodes_{1};
  std::vector<Place> probed_;  // for each probe, its token's node, or kRoot for the whole vocabulary
};

}  // namespace headrace::decoder
