#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <variant>

namespace headrace {

// A file, or a stretch of one such as a member of an uncompressed tar. Nothing is read until it is decoded.
struct FileRange {
  std::filesystem::path path;  // or a URL of file_system.h
  uint64_t offset = 0;
  std::optional<uint64_t> size;  // to the file's end if absent
};

// An encoded audio or video file.
struct Media {
  std::variant<FileRange, std::shared_ptr<const std::string>> bytes;
  std::string name;  // for messages, and as a hint at the format
  double offset_seconds = 0;
  std::optional<double> duration_seconds;  // to the end if absent
  bool rough_duration = false;             // it may be the whole file's length, rounded: see rough_duration.h
};

}  // namespace headrace
