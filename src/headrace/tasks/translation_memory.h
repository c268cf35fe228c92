#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "headrace/base/future.h"

namespace headrace {

// Of a sentence or of a whole cell.
struct Translation {
  std::string text;
  int64_t prompt_tokens = 0;
  int64_t completion_tokens = 0;
  bool truncated = false;
  bool looping = false;
  bool unknown_tokens = false;
  bool too_short = false;
  bool term_lost = false;
};

// The texts that are being translated, and those most recently used, within a number of bytes. Safe from any thread.
class TranslationMemory {
 public:
  explicit TranslationMemory(size_t most_bytes) : generation_bytes_(most_bytes / kShards / 2) {}

  // If it gives nothing, the caller is to translate the text and then call finish() or fail().
  std::optional<Future<Translation>> recall_or_claim(const std::string& source);

  // Those that wait for the text go on inside these calls.
  void finish(const std::string& source, const Translation& translation);
  void fail(const std::string& source, const std::exception_ptr& error);

 private:
  // Every row comes here twice, so the texts are divided among several locks.
  static constexpr size_t kShards = 16;

  struct alignas(64) Shard {
    std::mutex mutex;
    std::unordered_map<std::string, std::vector<Promise<Translation>>> flying;
    // When the newer is full, it takes the place of the older.
    std::unordered_map<std::string, Translation> newer;
    std::unordered_map<std::string, Translation> older;
    size_t newer_bytes = 0;
  };

  Shard& shard_of(const std::string& source);
  void remember(Shard& shard, const std::string& source, const Translation& translation) const;

  size_t generation_bytes_;
  std::array<Shard, kShards> shards_;
};

}  // namespace headrace
