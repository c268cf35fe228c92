#pragma once

#include <vector>

namespace headrace {

// Interpolates between the two nearest values. `values` is not empty, and `share` is from 0 to 1.
double quantile(std::vector<double> values, double share);

inline double median(const std::vector<double>& values) { return quantile(values, 0.5); }

}  // namespace headrace
