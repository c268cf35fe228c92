#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>

struct archive;

namespace headrace {

struct TarHeader {
  std::string name;  // without a leading ./
  uint64_t size = 0;
  std::optional<uint64_t> offset;  // of its bytes in the tar, if they lie there as they are
  std::string link;                // the member that a hard link repeats
  bool is_file = true;             // not a symbolic link or a device
};

// One pass over a tar, compressed or not. Folders are left out.
class TarStream {
 public:
  // A URL is read in large blocks. If its bucket fails, any call here may throw: that is no damage.
  explicit TarStream(const std::filesystem::path& path, std::optional<uint64_t> size = {});
  ~TarStream();

  // Nothing at the end, or where damage ends the tar early.
  std::optional<TarHeader> next();

  // Both deal with the bytes of the member last given, and fail if those are cut.
  std::optional<std::string> read();
  [[nodiscard]] bool skip();

  // What is wrong with the tar so far, to follow its name in a sentence. Empty if nothing is.
  [[nodiscard]] const std::string& damage() const { return damage_; }

 private:
  struct Free {
    void operator()(archive* handle) const;
  };

  struct Fetcher;

  void check_fetcher() const;
  [[nodiscard]] std::string whereabouts() const;
  void stop(std::string damage);
  void stop_in_member();

  std::unique_ptr<Fetcher> fetcher_;
  std::unique_ptr<archive, Free> archive_;
  uint64_t file_size_ = 0;
  TarHeader current_;
  bool in_member_ = false;
  bool ended_ = false;
  std::string damage_;
};

}  // namespace headrace
