#include <exception>

#include "bindings.h"
#include "headrace/base/error.h"

namespace headrace::python {
namespace {

void raise(const char* class_name, const Error& error) {
  const nb::object type = nb::module_::import_("headrace._errors").attr(class_name);
  PyErr_SetObject(type.ptr(), to_str(error.what()).ptr());
}

}  // namespace

nb::str to_str(std::string_view text) {
  PyObject* result = PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace");
  if (result == nullptr) nb::raise_python_error();
  return nb::steal<nb::str>(result);
}

void bind_errors(nb::module_& /*module*/) {
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const UsageError& error) {
      raise("UsageError", error);
    } catch (const RowError& error) {
      raise("RowError", error);
    } catch (const Error& error) {
      raise("Error", error);
    }
  });
}

}  // namespace headrace::python
