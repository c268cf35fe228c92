#include "headrace/models/decoder/processor_config.h"

#include <cmath>

#include "headrace/base/error.h"

namespace headrace::decoder {

void require(bool supported, const Config& config, std::string_view what) {
  if (!supported) throw UsageError("{} has {}, which is not supported.", config.path().string(), what);
}

void require_value(const Config& config, std::string_view key, double implemented) {
  const float value = config.find<float>(key).value_or(static_cast<float>(implemented));
  require(value == static_cast<float>(implemented), config, fmt::format("{}: {}", key, value));
}

int size_or(const Config& config, std::string_view key, int usual, int most) {
  return config.spelling(key) ? config.size(key, most) : usual;
}

std::optional<Config> nested_processor(const fs::path& folder, std::string_view section) {
  const Config all = Config::if_present(folder / "processor_config.json");
  if (!all.spelling(section).value_or("").starts_with('[')) return std::nullopt;
  return all.section(section);
}

Config processor_config(const fs::path& folder, std::string_view section, std::string_view file) {
  if (const std::optional<Config> nested = nested_processor(folder, section)) return *nested;
  return Config(fs::exists(folder / file) ? folder / file : folder / "preprocessor_config.json");
}

std::array<float, 3> in_bytes(const Config& processor, std::string_view key) {
  const std::vector<float> values = processor.find<std::vector<float>>(key).value_or(std::vector(3, 0.5F));
  require(values.size() == 3, processor, fmt::format("an {} of other than three numbers", key));
  return {values[0] * 255, values[1] * 255, values[2] * 255};
}

void require_plain_steps(const Config& processor, Resampling resampling) {
  require_resize_and_rescale(processor, resampling);
  require(processor.find<bool>("do_normalize").value_or(true), processor, "do_normalize turned off");
}

void require_resize_and_rescale(const Config& processor, Resampling resampling) {
  for (const char* key : {"do_resize", "do_rescale"}) {
    require(processor.find<bool>(key).value_or(true), processor, fmt::format("{} turned off", key));
  }
  const bool lanczos = resampling == Resampling::lanczos;
  const int number = lanczos ? 1 : 3;  // Pillow's
  require(processor.find<int>("resample").value_or(number) == number, processor,
          fmt::format("a resample other than {} ({})", number, lanczos ? "Lanczos" : "bicubic"));
  require(std::abs(processor.find<float>("rescale_factor").value_or(1 / 255.0F) * 255 - 1) < 1e-6F, processor,
          "a rescale_factor other than 1/255");
}

}  // namespace headrace::decoder
