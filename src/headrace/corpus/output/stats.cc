#include "headrace/corpus/output/stats.h"

#include <algorithm>
#include <cmath>

#include "headrace/corpus/output/json.h"

namespace headrace {
namespace {

double rounded(double value, double steps) { return std::round(value * steps) / steps; }

}  // namespace

void RunStats::count(const Record& record) {
  ++(record.error ? rows_failed : rows_processed);
  prompt_tokens += std::max<int64_t>(record.prompt_tokens, 0);
  completion_tokens += std::max<int64_t>(record.completion_tokens, 0);
}

std::string to_json(const RunStats& stats) {
  const auto tokens = static_cast<double>(stats.prompt_tokens + stats.completion_tokens);
  Json json{{"rows_total", stats.rows_total},
            {"rows_done_prior", stats.rows_done_prior},
            {"rows_errored_prior", stats.rows_errored_prior},
            {"rows_processed", stats.rows_processed},
            {"rows_failed", stats.rows_failed},
            {"rows_deduped", stats.rows_deduped},
            {"prompt_tokens", stats.prompt_tokens},
            {"completion_tokens", stats.completion_tokens},
            {"elapsed_s", rounded(stats.elapsed_s, 1e6)},
            {"tokens_per_sec", stats.elapsed_s > 0 ? rounded(tokens / stats.elapsed_s, 10) : 0.0},
            {"rank", stats.shard.rank},
            {"world", stats.shard.world}};
  for (const auto& [key, value] : stats.extra) json[key] = json_of(value);
  if (json.contains("input_bound")) json["input_bound"] = json["input_bound"] != 0;  // a Value cannot be true or false
  return dump(json);
}

std::string telemetry_line(const Tick& before, const Tick& now) {
  const auto tokens = static_cast<double>(now.tokens - before.tokens);
  // saturate's readers count on these keys. The null and zero ones describe a remote server.
  return dump({{"t", rounded(now.elapsed_s, 10)},
               {"limit", now.limit},
               {"inflight", now.inflight},
               {"waiting", nullptr},
               {"running", nullptr},
               {"bp", 0},
               {"ok", now.rows - before.rows},
               {"input_bound", now.input_bound},
               {"tok_s", rounded(tokens / (now.elapsed_s - before.elapsed_s), 10)}}) +
         '\n';
}

}  // namespace headrace
