#pragma once

#include <nanobind/nanobind.h>

#include <string_view>

namespace headrace::python {

namespace nb = nanobind;

// Each file adds its part of headrace._core, which python/headrace/_core.pyi describes.
void bind_engine(nb::module_& module);
void bind_errors(nb::module_& module);
void bind_outputs(nb::module_& module);
void bind_pump(nb::module_& module);

// File names and servers' words may hold any bytes. Those that are not UTF-8 are replaced.
nb::str to_str(std::string_view text);

}  // namespace headrace::python
