#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "headrace/corpus/input/walk.h"

namespace headrace {

// The files under one folder, on a disk or in a bucket. Names are relative to it, and follow the rules of walk.h.
class Tree {
 public:
  virtual ~Tree() = default;

  [[nodiscard]] virtual const std::filesystem::path& base() const = 0;

  virtual void walk(const std::string& folder, Walk& walk) = 0;

  // These patterns are about to be matched.
  virtual void expect(std::span<const std::string> /*patterns*/) {}
  virtual std::vector<std::string> match(const std::string& pattern) = 0;

  // Of a name that a walk or a match gave. The size is 0 where it costs nothing to ask later.
  [[nodiscard]] virtual bool is_folder(const std::string& name) const = 0;
  [[nodiscard]] virtual uint64_t size(const std::string& /*name*/) const { return 0; }
};

std::unique_ptr<Tree> disk_tree(const std::filesystem::path& folder);
std::unique_ptr<Tree> bucket_tree(const std::string& url);

}  // namespace headrace
