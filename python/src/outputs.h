#pragma once

#include "headrace/corpus/output/id_set.h"
#include "headrace/pipeline/sink.h"

namespace headrace::python {

// Where pump() puts its rows: an output folder, or a Python object. A success comes as a record without values. Its
// columns were given to the output beforehand, under the same position.
class Output : public Sink {
 public:
  // These two are called without the GIL, once the pump has returned.
  virtual void finish(const RunStats& /*stats*/) {}
  virtual void close() {}

  // Whether writing waits for a bucket to come back. Safe from any thread.
  [[nodiscard]] virtual bool is_down() const { return false; }

  IdSet ids;  // that it holds
};

}  // namespace headrace::python
