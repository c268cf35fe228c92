#pragma once

#include <string>

namespace headrace {

// Lets a model write only its commonest tokens, which makes its output layer smaller.
struct VocabularyCut {
  int tokens = 0;        // 0: no cut
  std::string language;  // if set, tokens with letters of other scripts are left out first
};

}  // namespace headrace
