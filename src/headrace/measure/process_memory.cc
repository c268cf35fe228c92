#include "headrace/measure/process_memory.h"

#include <unistd.h>

#include <fstream>
#include <sstream>
#include <string>
#include <vector>

namespace headrace {
namespace {

struct Addresses {
  uintptr_t begin = 0;
  uintptr_t end = 0;
};

std::ifstream open_account(int process, const char* name) {
  return std::ifstream("/proc/" + std::to_string(process) + "/" + name);
}

// They are mapped from the cache's folder or, if that cannot be written, from a file in memory.
std::vector<Addresses> weight_mappings(int process) {
  std::vector<Addresses> found;
  std::ifstream maps = open_account(process, "maps");
  for (std::string line; std::getline(maps, line);) {
    const auto has = [&](const char* text) { return line.find(text) != std::string::npos; };
    if (!has(" r--s ") || !(has("/packed/") || has("/memfd:"))) continue;
    Addresses range;
    char dash = 0;
    if (std::istringstream(line) >> std::hex >> range.begin >> dash >> range.end) found.push_back(range);
  }
  return found;
}

}  // namespace

MemoryUse memory_of(int process) {
  MemoryUse use;
  std::ifstream status = open_account(process, "status");
  for (std::string line; std::getline(status, line);) {
    const auto bytes = [&] { return std::stoull(line.substr(line.find(':') + 1)) * 1024; };
    if (line.starts_with("VmHWM:")) use.peak = bytes();
    if (line.starts_with("VmRSS:")) use.resident = bytes();
    if (line.starts_with("RssFile:") || line.starts_with("RssShmem:")) use.mapped += bytes();
  }
  return use;
}

uint64_t mapped_weight_bytes(int process) {
  uint64_t bytes = 0;
  for (const auto& [begin, end] : weight_mappings(process)) bytes += end - begin;
  return bytes;
}

void touch_weights() {
  const auto page = static_cast<uintptr_t>(getpagesize());
  for (const auto& [begin, end] : weight_mappings(getpid())) {
    for (uintptr_t at = begin; at < end; at += page) {
      [[maybe_unused]] const char byte = *reinterpret_cast<const volatile char*>(at);
    }
  }
}

}  // namespace headrace
