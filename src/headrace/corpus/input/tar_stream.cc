#include "headrace/corpus/input/tar_stream.h"

#include <archive.h>
#include <archive_entry.h>

#include <algorithm>
#include <cerrno>
#include <exception>
#include <new>
#include <utility>

#include "headrace/base/error.h"
#include "headrace/base/input_file.h"
#include "headrace/base/resources.h"
#include "headrace/base/url.h"

namespace headrace {
namespace {

// libarchive has a name in the locale's encoding or in UTF-8, depending on the kind of header and on the locale.
std::string member_name(const char* in_locale, const char* in_utf8) {
  std::string_view name = in_locale != nullptr ? in_locale : in_utf8 != nullptr ? in_utf8 : "";
  while (name.starts_with("./") || name.starts_with('/')) name.remove_prefix(name.find('/') + 1);
  return std::string(name);
}

}  // namespace

// libarchive's callbacks for a URL.
struct TarStream::Fetcher {
  Fetcher(const std::filesystem::path& url, std::optional<uint64_t> size) : file(url, size) {}

  static la_ssize_t read(archive* handle, void* self, const void** bytes) {
    constexpr uint64_t kBufferBytes = 64 << 10;
    Fetcher& fetcher = *static_cast<Fetcher*>(self);
    try {
      fetcher.buffer.resize(std::min(kBufferBytes, fetcher.file.size() - fetcher.position));
      fetcher.file.read_at(fetcher.position, std::as_writable_bytes(std::span(fetcher.buffer)));
    } catch (const MissingFile&) {
      return ARCHIVE_FATAL;
    } catch (const RowError& error) {
      archive_set_error(handle, EACCES, "%s", error.what());
      return ARCHIVE_FATAL;
    } catch (...) {
      fetcher.failure = std::current_exception();
      return ARCHIVE_FATAL;
    }
    fetcher.position += fetcher.buffer.size();
    *bytes = fetcher.buffer.data();
    return std::ssize(fetcher.buffer);
  }

  static la_int64_t skip(archive* /*handle*/, void* self, la_int64_t count) {
    Fetcher& fetcher = *static_cast<Fetcher*>(self);
    const uint64_t skipped = std::min<uint64_t>(count, fetcher.file.size() - fetcher.position);
    fetcher.position += skipped;
    return static_cast<la_int64_t>(skipped);
  }

  InputFile file;
  uint64_t position = 0;
  std::string buffer;
  std::exception_ptr failure;
};

TarStream::~TarStream() = default;

void TarStream::check_fetcher() const {
  if (fetcher_ && fetcher_->failure) std::rethrow_exception(fetcher_->failure);
}

void TarStream::Free::operator()(archive* handle) const { archive_read_free(handle); }

TarStream::TarStream(const std::filesystem::path& path, std::optional<uint64_t> size) : archive_(archive_read_new()) {
  constexpr size_t kBlockBytes = 16 << 10;  // each header of a plain tar costs one read of this size
  archive* handle = archive_.get();
  if (handle == nullptr) throw std::bad_alloc();
  // Named one by one: for other filters libarchive would run a program.
  archive_read_support_filter_gzip(handle);
  archive_read_support_filter_bzip2(handle);
  archive_read_support_filter_xz(handle);
  archive_read_support_filter_zstd(handle);
  archive_read_support_filter_lz4(handle);
  archive_read_support_format_tar(handle);
  archive_read_set_format_option(handle, "tar", "read_concatenated_archives", "1");

  std::error_code error;
  try {
    if (is_url(path.native())) fetcher_ = std::make_unique<Fetcher>(path, size);
    file_size_ = fetcher_ ? fetcher_->file.size() : std::filesystem::file_size(path, error);
  } catch (const MissingFile&) {
    error = std::make_error_code(std::errc::no_such_file_or_directory);
  }
  check_resources(error, path);
  const auto open = [&] {
    if (!fetcher_) return archive_read_open_filename(handle, path.c_str(), kBlockBytes);
    return archive_read_open2(handle, fetcher_.get(), nullptr, Fetcher::read, Fetcher::skip, nullptr);
  };
  if (error) {
    stop(fmt::format("cannot be read: {}", error.message()));
  } else if (file_size_ == 0) {
    stop("is empty (0 bytes)");
  } else if (open() != ARCHIVE_OK) {
    check_resources({archive_errno(handle), std::generic_category()}, path);
    const char* reason = archive_error_string(handle);
    stop(fmt::format("cannot be read as a tar: {}", reason != nullptr ? reason : "it is cut or damaged"));
  }
}

std::optional<TarHeader> TarStream::next() {
  archive* handle = archive_.get();
  while (skip()) {
    archive_entry* entry = nullptr;
    const int status = archive_read_next_header(handle, &entry);
    check_fetcher();
    const int64_t position = archive_filter_bytes(handle, 0);
    if (status == ARCHIVE_EOF) {
      // A whole tar ends with blocks of zeros.
      if (position == archive_read_header_position(handle)) stop(fmt::format("is cut {}", whereabouts()));
      ended_ = true;
    } else if (status == ARCHIVE_RETRY) {
      if (damage_.empty()) damage_ = fmt::format("is damaged {}, and members are lost there", whereabouts());
    } else if (status < ARCHIVE_WARN) {
      stop(fmt::format("is cut or damaged {}", whereabouts()));
    } else if (archive_entry_filetype(entry) != AE_IFDIR) {
      current_ = {.name = member_name(archive_entry_pathname(entry), archive_entry_pathname_utf8(entry)),
                  .size = static_cast<uint64_t>(archive_entry_size(entry)),
                  .link = member_name(archive_entry_hardlink(entry), archive_entry_hardlink_utf8(entry)),
                  .is_file = archive_entry_filetype(entry) == AE_IFREG};
      const bool plain = archive_filter_code(handle, 0) == ARCHIVE_FILTER_NONE;
      if (plain && archive_entry_sparse_count(entry) == 0) current_.offset = position;
      in_member_ = true;
      return current_;
    }
  }
  return std::nullopt;
}

std::optional<std::string> TarStream::read() {
  std::string bytes(ended_ ? 0 : current_.size, '\0');
  if (!ended_ && archive_read_data(archive_.get(), bytes.data(), bytes.size()) == std::ssize(bytes)) return bytes;
  stop_in_member();
  return std::nullopt;
}

bool TarStream::skip() {
  if (ended_) return false;
  if (!std::exchange(in_member_, false)) return true;
  // Skipping is a seek, which succeeds past the end of the file.
  const bool cut = current_.offset && *current_.offset + current_.size > file_size_;
  if (cut || archive_read_data_skip(archive_.get()) < ARCHIVE_WARN) stop_in_member();
  return !ended_;
}

std::string TarStream::whereabouts() const {
  return current_.name.empty() ? "before its first member" : "after " + current_.name;
}

void TarStream::stop_in_member() {
  if (!ended_) stop(fmt::format("is cut or damaged in the middle of {}", current_.name));
}

void TarStream::stop(std::string damage) {
  check_fetcher();
  ended_ = true;
  damage_ = damage_.empty() ? std::move(damage) : fmt::format("{}; it also {}", damage_, damage);
}

}  // namespace headrace
