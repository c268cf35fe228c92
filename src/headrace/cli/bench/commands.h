#pragma once

#include <string>

#include "headrace/cli/command.h"
#include "headrace/cli/setters.h"

namespace headrace {

struct ReportOptions {
  std::string folder;
  bool json = false;
};

inline FlagGroup report_flags(ReportOptions& options) {
  return {"Report",
          {{"json", "", "Print JSON in place of a table", set_switch(options.json)},
           {"report", "FOLDER", "Also write JSON, Markdown and an HTML page here", set_name(options.folder)}}};
}

Command bench_read_command();
Command bench_decode_command();
Command bench_memory_command();
Command bench_fields_command();
Command bench_load_command();
Command bench_kernels_command();
Command tune_command();

}  // namespace headrace
