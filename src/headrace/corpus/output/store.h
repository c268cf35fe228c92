#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "headrace/corpus/output/job.h"

namespace arrow::io {
class RandomAccessFile;
}

namespace headrace {

struct NamedBytes {
  std::string name;
  std::string bytes;
};

// Where an output folder is kept. Names are relative to it, with `/` between their parts. A failure is an Error.
class Store {
 public:
  virtual ~Store() = default;

  // The folder as the user named it.
  [[nodiscard]] virtual const std::string& location() const = 0;

  // Throws UsageError if nothing could be written. Leaves nothing behind.
  virtual void check_writable() const = 0;

  // The sorted names directly in `folder`; none if it does not exist.
  [[nodiscard]] virtual std::vector<std::string> list(std::string_view folder) const = 0;

  // These are about to be opened, in this order, though some may be passed over.
  virtual void expect(std::vector<std::string> /*names*/) const {}  // NOLINT(performance-unnecessary-value-param)

  // Null or nothing if there is no such file.
  [[nodiscard]] virtual std::shared_ptr<arrow::io::RandomAccessFile> open(std::string_view name) const = 0;
  [[nodiscard]] virtual std::optional<std::string> get(std::string_view name) const = 0;

  // The file appears whole and durable, or not at all.
  virtual void put(std::string_view name, std::string_view bytes) = 0;

  // Puts them in their order, perhaps after returning. A failure is then thrown by a later call of these three, which
  // are for one thread at a time.
  virtual void put_soon(std::vector<NamedBytes> files) = 0;
  virtual void check_puts() {}
  virtual void wait_for_puts() {}

  // For logs: not durable, and in a bucket not seen for up to a minute, or until wait_for_puts().
  virtual void append(std::string_view name, std::string_view bytes) = 0;
  // A file that is already gone is no failure: another shard may have come first.
  virtual void remove(std::string_view name) = 0;
  virtual void move(std::string_view name, std::string_view to) = 0;

  // The shards that live processes have claimed. A bucket has no locks, and so none.
  [[nodiscard]] virtual std::vector<Shard> running() const = 0;

  // Calls `enter` with the running shards while no other process can claim one. Unless that throws, `shard` is ours
  // until this store is destroyed or the process dies.
  virtual void claim(Shard shard, const std::function<void(const std::vector<Shard>& running)>& enter) = 0;
};

// Touches nothing. Throws UsageError for a kind of location that is not supported.
std::unique_ptr<Store> open_store(const std::string& location);
std::unique_ptr<Store> open_bucket_store(std::string url);

// Throws UsageError unless files can be made in the local `folder`, or it can be made. Leaves nothing behind.
void check_folder_writable(const std::filesystem::path& folder);

// Makes the folder and those above it, durably.
void make_folders(const std::filesystem::path& folder);

}  // namespace headrace
