#pragma once

// A command is data, so that the command line and a profile fill the same options through the same checks.

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

namespace headrace {

inline constexpr int kDoneStatus = 0;
inline constexpr int kStoppedStatus = 1;
inline constexpr int kWrongCallStatus = 2;
inline constexpr int kErrorRowsStatus = 3;

// Stores a flag's value, or throws UsageError with words that follow the flag's name: "must be ...".
using Setter = std::function<void(const std::string& value)>;

struct Flag {
  std::string name;        // without the dashes
  std::string value_name;  // for the help; empty for a switch, whose setter is given "true" or "false"
  std::string help;
  Setter set;
  char letter = 0;       // the short form
  bool repeats = false;  // its setter gets every value that is given, not only the last
};

// As typed, but without the dashes. A switch has "true" or "false".
struct FlagValue {
  std::string name;
  std::string value;

  bool operator==(const FlagValue&) const = default;
};

struct FlagGroup {
  std::string title;
  std::vector<Flag> flags;
};

struct Command {
  std::string name;  // whole, such as "bench read"
  std::string summary;
  std::string operands;  // for the help, such as "FOLDER DESTINATION"
  size_t min_operands = 1;
  size_t max_operands = 1;
  std::string details;  // the end of the help, with an example
  std::vector<FlagGroup> groups;
  bool takes_profile = false;

  // Returns the exit status, or throws UsageError or Error. It owns what the setters write to.
  std::function<int(const std::vector<std::string>& operands)> run;
  std::vector<Command> subcommands;  // if there are any, the next word chooses one, and this one does not run
};

}  // namespace headrace
