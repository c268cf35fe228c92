#include "headrace/tasks/translation_memory.h"

#include <utility>

namespace headrace {

std::optional<Future<Translation>> TranslationMemory::recall_or_claim(const std::string& source) {
  Shard& shard = shard_of(source);
  const std::scoped_lock lock(shard.mutex);
  Promise<Translation> known;
  if (const auto recent = shard.newer.find(source); recent != shard.newer.end()) {
    known.set_value(recent->second);
  } else if (const auto old = shard.older.extract(source)) {
    known.set_value(old.mapped());
    remember(shard, source, old.mapped());
  } else {
    const auto [waiting, claimed] = shard.flying.try_emplace(source);
    if (claimed) return std::nullopt;
    waiting->second.push_back(known);
  }
  return known.future();
}

void TranslationMemory::finish(const std::string& source, const Translation& translation) {
  Shard& shard = shard_of(source);
  std::unique_lock lock(shard.mutex);
  const auto waiting = shard.flying.extract(source);
  remember(shard, source, translation);
  lock.unlock();
  for (Promise<Translation>& waiter : waiting.mapped()) waiter.set_value(translation);
}

void TranslationMemory::fail(const std::string& source, const std::exception_ptr& error) {
  Shard& shard = shard_of(source);
  std::unique_lock lock(shard.mutex);
  const auto waiting = shard.flying.extract(source);
  lock.unlock();
  for (Promise<Translation>& waiter : waiting.mapped()) waiter.set_error(error);
}

TranslationMemory::Shard& TranslationMemory::shard_of(const std::string& source) {
  return shards_[std::hash<std::string>()(source) % kShards];
}

void TranslationMemory::remember(Shard& shard, const std::string& source, const Translation& translation) const {
  constexpr size_t kEntryBytes = 160;  // the node, its bucket, and the allocator's headers
  const size_t bytes = kEntryBytes + source.size() + translation.text.size();
  if (bytes > generation_bytes_) return;
  if (shard.newer_bytes + bytes > generation_bytes_) {
    shard.older = std::exchange(shard.newer, {});
    shard.newer_bytes = 0;
  }
  shard.newer.emplace(source, translation);
  shard.newer_bytes += bytes;
}

}  // namespace headrace
