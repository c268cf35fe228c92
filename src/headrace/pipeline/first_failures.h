#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace headrace {

// Tells a job that cannot work from one that has some bad rows. It goes by the first rows to start, since bad rows are
// the first to end.
class FirstFailures {
 public:
  FirstFailures(bool watching, int rows) : open_(watching), rows_(rows) {}

  // Whether all rows so far have failed alike.
  [[nodiscard]] bool open() const { return open_; }
  [[nodiscard]] bool hopeless() const { return open_ && failed_ == rows_; }
  [[nodiscard]] const std::string& cause() const { return cause_; }

  void close() { open_ = hopeless(); }

  void note(bool among_first, const std::optional<std::string>& error) {
    if (!error) return close();
    if (!among_first) return;
    if (failed_ == 0) cause_ = *error;
    if (kind(*error) != kind(cause_)) close();
    ++failed_;
  }

 private:
  // Such as "http 400". What follows often quotes the row.
  static std::string_view kind(std::string_view error) { return error.substr(0, error.find(':')); }

  bool open_;
  int rows_;
  int failed_ = 0;
  std::string cause_;
};

}  // namespace headrace
