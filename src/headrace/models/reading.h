#pragma once

// For the readers of every family's layers. They throw UsageError for what we do not implement.

#include <string>
#include <string_view>
#include <vector>

#include "headrace/checkpoint/weights.h"

namespace headrace {

[[noreturn]] void refuse(const Config& config, std::string_view what);
float positive(const Config& config, std::string_view key, std::optional<float> usual = {});
Activation activation_named(const std::string& name, const Config& config);
void require_whole_vectors(int size, std::string_view what, const Config& config);
// Of tensors that are tied, a file may hold any one.
std::string first_stored(const Weights& weights, const std::vector<std::string>& modules);

}  // namespace headrace
