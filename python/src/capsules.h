#pragma once

// The structs of Arrow's C interface, owned by us or by a Python capsule.

#include <memory>

#include "bindings.h"
#include "headrace/base/function_ref.h"

namespace headrace::python {

// A consumer that takes the struct over clears its `release`.
template <class Struct>
void destroy(void* pointer) noexcept {
  const std::unique_ptr<Struct> owned(static_cast<Struct*>(pointer));
  if (owned->release != nullptr) owned->release(owned.get());
}

template <class Struct>
nb::capsule capsule_of(const char* name, FunctionRef<void(Struct*)> fill) {
  const nb::capsule capsule(new Struct(), name, destroy<Struct>);
  fill(static_cast<Struct*>(capsule.data()));
  return capsule;
}

}  // namespace headrace::python
