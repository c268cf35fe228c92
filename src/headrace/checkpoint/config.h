#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "headrace/base/file.h"

namespace headrace {

// One of a model's JSON files. Anything wrong with it is a UsageError that names the file and the key.
class Config {
 public:
  explicit Config(const fs::path& path);
  // As an empty object if there is no such file.
  static Config if_present(const fs::path& path);

  // Nothing if the key is absent or null. T is one of the types listed in config.cc.
  template <class T>
  [[nodiscard]] std::optional<T> find(std::string_view key) const;

  // The value as JSON, for a key that may have one of several types.
  [[nodiscard]] std::optional<std::string> spelling(std::string_view key) const;

  // A required whole number from 1 to `most`.
  [[nodiscard]] int size(std::string_view key, int most) const;

  // The object at `key`, or an empty one.
  [[nodiscard]] Config section(std::string_view key) const;
  // The objects inside the object at `key`, each with its name.
  [[nodiscard]] std::vector<std::pair<std::string, Config>> sections(std::string_view key) const;

  // A copy in which `key` has this value. T is a string or a float.
  template <class T>
  [[nodiscard]] Config with(const std::string& key, const T& value) const;

  [[nodiscard]] const fs::path& path() const { return path_; }

 private:
  struct Tree;
  Config(fs::path path, std::string_view text);

  fs::path path_;
  std::shared_ptr<const Tree> tree_;
};

}  // namespace headrace
