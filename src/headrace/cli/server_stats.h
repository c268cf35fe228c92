#pragma once

#include "headrace/corpus/output/stats.h"
#include "headrace/remote/endpoint_client.h"

namespace headrace {

inline void add_endpoint_stats(const EndpointStats& counts, RunStats& stats) {
  stats.extra.insert(stats.extra.end(), {{"final_limit", int64_t{counts.limit}},
                                         {"input_bound", int64_t{counts.input_bound ? 1 : 0}},
                                         {"breaker_opens", counts.breaker_opens},
                                         {"retries", counts.retries}});
}

}  // namespace headrace
