#pragma once

// How near one row's result is to its reference.

#include "headrace/measure/row_result.h"

namespace headrace {

// A score is earned / possible. Over many rows, sum both first.
struct Grade {
  double earned = 0;
  double possible = 0;
};

using Metric = Grade (*)(const RowResult& reference, const RowResult& result);

// One less the error rate, of words or of characters as the language has it. A result that rambles can be below 0.
Grade word_accuracy(const RowResult& reference, const RowResult& result);

// Popović's F-score of character 1- to 6-grams, with recall weighing twice and spaces left out. A row weighs as much
// as its reference is long.
Grade chrf(const RowResult& reference, const RowResult& result);

// The labels whose outcome is the likeliest. A label is an answer of probability 1, and a missing one has no
// probabilities.
Grade label_accuracy(const RowResult& reference, const RowResult& result);

// The probability that two sets of answers have in common.
Grade shared_probability(const RowResult& reference, const RowResult& result);

}  // namespace headrace
