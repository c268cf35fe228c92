#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "headrace/corpus/input/listing.h"

namespace headrace {

struct ChosenFiles {
  std::vector<Entry> entries;        // each with its `listed_size`
  size_t existing = 0;               // chosen or not
  std::vector<std::string> missing;  // of the whole input

  // Counts the missing ones and names the first, calling them `nouns`.
  [[nodiscard]] std::string describe_missing(std::string_view nouns) const;
};

// The first `most` files of the inputs that exist. An inventory that is named stands for its shards. Throws UsageError
// if there are none.
ChosenFiles choose_files(const std::vector<std::string>& inputs, ListingRules rules, size_t most);

}  // namespace headrace
