#pragma once

// Load as a server would meet it, put through the pump.

#include <functional>
#include <vector>

#include "headrace/pipeline/pump.h"

namespace headrace {

using RowPlaces = std::vector<int>;     // in a list of rows. One may come any number of times
using Client = std::vector<RowPlaces>;  // its requests, none empty. Each is sent when the one before is answered

// Rows and requests are in the order in which the clients list them.
struct Served {
  double seconds = 0;  // from the first request to the last answer
  std::vector<double> request_seconds;
  std::vector<Record> records;
};

// All clients start at once. A request's time includes its wait for room within `limits`. `now` gives seconds.
// Throws what stopped the run.
Served serve_clients(const std::vector<Row>& rows, const std::vector<Client>& clients, Task& task,
                     const PumpOptions& limits, const std::function<double()>& now);

// `total` places in requests of `size`, going round those below `rows` from `first` on.
Client cycle_rows(int rows, int first, int total, int size);

}  // namespace headrace
