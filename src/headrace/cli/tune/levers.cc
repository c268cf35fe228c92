#include "headrace/cli/tune/levers.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <set>
#include <string_view>

#include "headrace/base/ascii.h"

namespace headrace {
namespace {

using Kind = TuneAxis::Kind;

constexpr auto kSpeedFlags = std::to_array<std::string_view>({"batch", "threads", "workers"});
// They trade quality for speed, and do not say what is asked for.
constexpr auto kLevers =
    std::to_array<std::string_view>({"encoder-precision", "vocabulary", "window-extra", "window-min", "window-doubt",
                                     "length-extra", "length-min", "skip-similar"});
constexpr auto kOtherTriedFlags =
    std::to_array<std::string_view>({"model", "precision", "beam", "max-new-tokens", "fps", "max-frames", "no-tiles",
                                     "no-sound", "no-fallback", "no-think", "max-pixels", "method"});

TuneAxis values_of(Kind kind, const std::string& flag, const std::vector<std::string>& values) {
  TuneAxis axis{.kind = kind};
  for (const std::string& value : values) axis.options.push_back({{flag, value}});
  return axis;
}

TuneAxis pairs_of(const std::string& first, const std::string& second, const std::vector<std::array<int, 2>>& values) {
  TuneAxis axis{.kind = Kind::ladder};
  for (const auto& [one, other] : values) {
    axis.options.push_back({{first, fmt::to_string(one)}, {second, fmt::to_string(other)}});
  }
  return axis;
}

// A batch shows its speed only on rows enough to fill it, and a larger one only if they fill it again.
TuneAxis batches(const JobTraits& traits, size_t rows) {
  std::vector<int> sizes;
  if (rows >= 4 * static_cast<size_t>(traits.batch)) sizes.push_back(2 * traits.batch);
  if (rows >= static_cast<size_t>(traits.batch) || traits.short_of_memory) sizes.push_back(traits.batch / 2);
  if (traits.short_of_memory) sizes.insert(sizes.end(), {traits.batch / 4, traits.batch / 16, 1});
  std::erase_if(sizes, [&](int size) { return size == 0 || size == traits.batch; });
  sizes.erase(std::ranges::unique(sizes).begin(), sizes.end());
  TuneAxis axis{.kind = Kind::same_results};
  for (const int size : sizes) axis.options.push_back({{"batch", fmt::to_string(size)}});
  return axis;
}

// bf16 and fp32 are never quicker than int8, so only --try names them.
TuneAxis precisions(const JobCall& call, const JobTraits& traits) {
  TuneAxis axis = values_of(Kind::ladder, "precision", {"int4"});
  if (call.job == "transcribe" || call.job == "translate" || traits.stills || traits.videos) {
    axis.options.insert(axis.options.begin(), TuneSettings{{"precision", "int4"}, {"encoder-precision", "int8"}});
  }
  return axis;
}

// The largest gains come first, since they make every later race cheaper.
std::vector<TuneAxis> own_axes(const JobCall& call, const JobTraits& traits, size_t rows) {
  std::vector<TuneAxis> axes;
  if (traits.short_of_memory) axes.push_back(batches(traits, rows));
  if (call.job == "transcribe") {
    axes.push_back(pairs_of("window-extra", "window-min", {{5, 20}, {5, 15}, {3, 12}, {2, 10}}));
  }
  if (traits.stills) axes.push_back(values_of(Kind::ladder, "no-tiles", {"true"}));
  if (traits.videos) {
    axes.push_back(values_of(Kind::ladder, "skip-similar", {"0.02", "0.05"}));
    axes.push_back(values_of(Kind::ladder, "fps", {"0.5", "0.25"}));
    axes.push_back(values_of(Kind::ladder, "max-frames", {"16", "8", "4"}));
  }
  if (call.job != "score") axes.push_back(values_of(Kind::ladder, "vocabulary", {"32000", "16000", "8000"}));
  if (call.job == "translate") axes.push_back(pairs_of("length-extra", "length-min", {{32, 64}, {8, 32}}));
  if (!traits.short_of_memory) axes.push_back(batches(traits, rows));
  axes.push_back(precisions(call, traits));
  if (call.job == "transcribe") {
    axes.push_back(values_of(Kind::safer, "window-doubt", {"-0.5"}));
    if (!flag_value(call, "window-extra")) axes.back().needs = "window-extra";
  }
  axes.push_back(values_of(Kind::same_results, "workers", {fmt::to_string(2 * traits.workers)}));
  // Two threads on one core can be slower than one.
  if (traits.threads > 1)
    axes.push_back(values_of(Kind::same_results, "threads", {fmt::to_string(traits.threads / 2)}));
  if (call.job == "transcribe" || call.job == "translate") axes.push_back(values_of(Kind::safer, "beam", {"2"}));
  return axes;
}

}  // namespace

std::string given_flag(const JobCall& call, const std::string& name) { return flag_value(call, name).value_or(""); }

JobCall with_settings(const JobCall& call, const TuneSettings& settings) {
  JobCall changed = call;
  for (const auto& [name, value] : settings) {
    changed = changed.with({{name, value}});
    if (value.empty()) changed.flags.pop_back();
  }
  return changed;
}

TuneAxis parse_tried_axis(const std::string& text) {
  constexpr size_t kMostValues = 32;
  const size_t equals = text.find('=');
  if (equals == std::string::npos) throw UsageError("must be like max-new-tokens=16,48, not \"{}\".", text);
  std::string flag = ascii_lower(trim(std::string_view(text).substr(0, equals), " -"));
  std::ranges::replace(flag, '_', '-');
  const auto is_in = [&](const auto& names) { return std::ranges::count(names, flag) > 0; };
  if (!is_in(kSpeedFlags) && !is_in(kLevers) && !is_in(kOtherTriedFlags)) {
    throw UsageError("cannot vary \"{}\". It takes {}, {} and {}.", flag, fmt::join(kOtherTriedFlags, ", "),
                     fmt::join(kLevers, ", "), fmt::join(kSpeedFlags, ", "));
  }
  std::vector<std::string> values;
  for (size_t start = equals + 1; start <= text.size();) {
    const size_t end = std::min(text.find(',', start), text.size());
    values.emplace_back(trim(std::string_view(text).substr(start, end - start)));
    if (values.back().empty()) throw UsageError("has an empty value in \"{}\".", text);
    if (values.size() > kMostValues) throw UsageError("takes at most {} values for a flag.", kMostValues);
    start = end + 1;
  }
  return values_of(is_in(kSpeedFlags) ? Kind::same_results : Kind::choices, flag, values);
}

std::vector<TuneAxis> join_paired_axes(std::vector<TuneAxis> tried) {
  constexpr size_t kMostCombinations = 64;
  const auto axis_of = [&](std::string_view flag) {
    return std::ranges::find_if(tried, [&](const TuneAxis& axis) { return axis.options[0][0].first == flag; });
  };
  for (const auto& [leading, following] :
       {std::pair("window-extra", "window-min"), std::pair("window-extra", "window-doubt"),
        std::pair("length-extra", "length-min")}) {
    const auto leader = axis_of(leading);
    const auto follower = axis_of(following);
    if (leader == tried.end() || follower == tried.end()) continue;
    if (leader->options.size() * follower->options.size() > kMostCombinations) {
      throw UsageError("--try {} and --try {} make over {} combinations. Give fewer values.", leading, following,
                       kMostCombinations);
    }
    for (const TuneSettings& first : std::exchange(leader->options, {})) {
      for (const TuneSettings& second : follower->options) leader->options.emplace_back(first).push_back(second[0]);
    }
    tried.erase(follower);
  }
  return tried;
}

std::vector<TuneAxis> tune_axes(const JobCall& call, std::vector<TuneAxis> tried, const JobTraits& traits,
                                size_t rows) {
  std::set<std::string> taken;
  for (const FlagValue& flag : call.flags) taken.insert(flag.name);
  for (const TuneAxis& axis : tried) {
    for (const auto& [name, value] : axis.options.front()) taken.insert(name);
  }
  for (TuneAxis& axis : own_axes(call, traits, rows)) {
    std::erase_if(axis.options, [&](const TuneSettings& option) {
      return std::ranges::any_of(option, [&](const auto& flag) { return taken.contains(flag.first); });
    });
    if (!axis.options.empty()) tried.push_back(std::move(axis));
  }
  return tried;
}

TuneSettings exact_settings(const JobCall& call) {
  TuneSettings settings;
  if (ascii_lower(given_flag(call, "precision")) != "fp32") settings.emplace_back("precision", "fp32");
  for (const FlagValue& flag : call.flags) {
    if (std::ranges::count(kLevers, flag.name) > 0) settings.emplace_back(flag.name, "");
  }
  return settings;
}

}  // namespace headrace
