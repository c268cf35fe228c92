#include "results.h"

#include <arrow/c/abi.h>

#include <cerrno>
#include <optional>

#include "abandonable.h"
#include "capsules.h"
#include "headrace/base/url.h"

namespace headrace::python {
namespace {

template <class Struct>
std::shared_ptr<Struct> make_struct() {
  return {new Struct(), destroy<Struct>};
}

// A pass over the rows, as an ArrowArrayStream. It holds no Python object, so any thread may read and release it.
class Stream {
 public:
  explicit Stream(std::shared_ptr<const ArrowRows> rows) : rows_(std::move(rows)) {}

  static void open(std::shared_ptr<const ArrowRows> rows, ArrowArrayStream* out) {
    *out = {.get_schema = get_schema,
            .get_next = get_next,
            .get_last_error = [](ArrowArrayStream* stream) { return of(stream).error_.c_str(); },
            .release = release,
            .private_data = new Stream(std::move(rows))};
  }

 private:
  static Stream& of(ArrowArrayStream* stream) { return *static_cast<Stream*>(stream->private_data); }

  static int get_schema(ArrowArrayStream* stream, ArrowSchema* out) {
    return of(stream).attempt([&] { of(stream).rows_->export_schema(out); });
  }

  static int get_next(ArrowArrayStream* stream, ArrowArray* out) {
    Stream& self = of(stream);
    out->release = nullptr;
    if (self.next_ == self.rows_->batches()) return 0;
    // Some consumers keep the GIL while they read, and a part may be far away.
    const Busy busy;
    std::optional<WithoutGil> released;
    if (Py_IsInitialized() != 0 && PyGILState_Check() != 0) released.emplace();
    return self.attempt([&] {
      self.rows_->export_batch(self.next_, out);
      ++self.next_;
    });
  }

  static void release(ArrowArrayStream* stream) {
    delete &of(stream);
    stream->release = nullptr;
  }

  int attempt(FunctionRef<void()> step) {
    try {
      step();
      return 0;
    } catch (const std::exception& error) {
      error_ = error.what();
      return EIO;
    }
  }

  std::shared_ptr<const ArrowRows> rows_;
  size_t next_ = 0;
  std::string error_;
};

struct Batch {
  std::shared_ptr<ArrowSchema> schema = make_struct<ArrowSchema>();
  std::shared_ptr<ArrowArray> array = make_struct<ArrowArray>();
};

// Python's handle on the rows. A pointer that nanobind made from it would need the GIL to be dropped.
struct Rows {
  std::shared_ptr<const ArrowRows> shared;
};

Batch read_batch(const ArrowRows& rows, size_t index) {
  Batch batch;
  rows.export_schema(batch.schema.get());
  rows.export_batch(index, batch.array.get());
  return batch;
}

// Gives the batch away.
nb::tuple capsules_of(Batch& batch, const nb::handle& /*requested_schema*/) {
  return nb::make_tuple(
      capsule_of<ArrowSchema>("arrow_schema", [&](ArrowSchema* out) { std::swap(*out, *batch.schema); }),
      capsule_of<ArrowArray>("arrow_array", [&](ArrowArray* out) { std::swap(*out, *batch.array); }));
}

// A bucket's rows wait for their threads when they go, and those may need the GIL, which the last owner may hold.
Rows read_output(const std::string& location, bool errors) {
  std::shared_ptr<const ArrowRows> rows = folder_rows(location, errors);
  if (!is_url(location)) return {rows};
  return {{rows.get(),
           [rows, busy = Busy()](const ArrowRows* /*same*/) mutable { in_background([last = std::move(rows)] {}); }}};
}

}  // namespace

nb::object to_python(std::shared_ptr<const ArrowRows> rows) { return nb::cast(Rows{std::move(rows)}); }

void bind_results(nb::module_& module) {
  nb::class_<Batch>(module, "Batch").def("__arrow_c_array__", capsules_of, nb::arg("requested_schema") = nb::none());
  nb::class_<Rows>(module, "Rows")
      .def("__len__", [](const Rows& rows) { return rows.shared->rows(); })
      .def("batches", [](const Rows& rows) { return rows.shared->batches(); })
      .def("error_rows", [](const Rows& rows) { return rows.shared->error_rows(); })
      .def("batch",
           [](const Rows& rows, size_t index) {
             return run_abandonably([shared = rows.shared, index] { return read_batch(*shared, index); });
           })
      .def("schema",
           [](const Rows& rows) {
             return capsule_of<ArrowSchema>("arrow_schema", [&](ArrowSchema* out) { rows.shared->export_schema(out); });
           })
      .def("stream", [](const Rows& rows) {
        return capsule_of<ArrowArrayStream>("arrow_array_stream",
                                            [&](ArrowArrayStream* out) { Stream::open(rows.shared, out); });
      });
  module.def("read_output", [](const nb::bytes& folder, bool errors) {
    return run_abandonably([location = from_bytes(folder), errors] { return read_output(location, errors); });
  });
}

}  // namespace headrace::python
