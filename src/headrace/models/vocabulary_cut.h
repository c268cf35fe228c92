#pragma once

#include <functional>
#include <string_view>

namespace headrace {

// Lets a model write only its commonest tokens, which makes its output layer smaller.
struct VocabularyCut {
  int tokens = 0;  // 0: no cut
  // If set, tokens for which it is false are left out first.
  std::function<bool(std::string_view spelling)> in_script;
};

}  // namespace headrace
