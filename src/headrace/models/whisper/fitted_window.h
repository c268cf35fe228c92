#pragma once

// The encoder's time goes with the window's length, and most clips fill a fraction of it. But the model was trained on
// full windows only, and on a shorter one it sometimes misses the end of the speech and says a part of it again.

#include <span>

#include "headrace/features/features.h"
#include "headrace/models/whisper/vocabulary.h"

namespace headrace::whisper {

// All of the encoder's unless the window is fitted.
int fitted_positions(const FittedWindow& window, double seconds);

Features first_positions(const Features& window, int positions);

// More than nearly any speech of that length needs, so that a loop is given up early.
int most_fitted_tokens(double seconds);

// Whether a phrase comes twice in the text.
bool says_twice(std::span<const int> tokens, const Vocabulary& vocabulary);

}  // namespace headrace::whisper
