#pragma once

#include <memory>
#include <string>

#include "headrace/base/file.h"
#include "headrace/corpus/input/lines.h"

namespace headrace {

// A file or a pipe as UTF-8 that can be read several times. It is read through once here, and copied to a temporary
// file if it is a pipe, at a URL or in another encoding.
class TextFile {
 public:
  // The path "-" is standard input. Throws UsageError, naming the line and --encoding, for bytes that do not fit.
  TextFile(fs::path path, const std::string& name, const std::string& encoding);

  // The first may start with a byte order mark. One of more than kMostTextBytes is cut just past that.
  [[nodiscard]] Lines lines() const;

 private:
  fs::path path_;
  std::shared_ptr<File> copy_;
};

// Throws UsageError, with words that follow the flag's name, unless ICU knows the encoding.
void check_encoding(const std::string& encoding);

}  // namespace headrace
