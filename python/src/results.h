#pragma once

#include <memory>

#include "bindings.h"
#include "headrace/corpus/output/arrow_rows.h"

namespace headrace::python {

// As a headrace._core.Rows.
nb::object to_python(std::shared_ptr<const ArrowRows> rows);

}  // namespace headrace::python
