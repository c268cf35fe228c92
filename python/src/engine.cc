#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <utility>

#include "gil.h"
#include "headrace/remote/launcher.h"

namespace headrace::python {
namespace {

// A launched server. Its methods need the GIL, which is what keeps them from one another.
class Server {
 public:
  Server(LaunchOptions options, const std::string& media_folder, nb::handle accept) {
    options.media_folder = media_folder;
    options.while_waiting = [] {
      const WithGil held;
      check_signals();
    };
    if (!accept.is_none()) {
      options.ready_accept = [accept](int status, const std::string& body) {
        const WithGil held;
        return static_cast<bool>(nb::bool_(accept(status, nb::bytes(body.data(), body.size()))));
      };
    }
    const WithoutGil released;
    server_ = LaunchedServer::launch(options);
    url = server_->url();
    log = server_->log();
  }

  void check_running() {
    if (server_) server_->check_running();
  }

  void stop() {
    std::unique_ptr<LaunchedServer> server = std::move(server_);
    const WithoutGil released;
    server.reset();
  }

  std::string url;
  std::string log;

 private:
  std::unique_ptr<LaunchedServer> server_;
};

}  // namespace

void bind_engine(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<LaunchOptions>(module, "LaunchOptions")
      .def(nb::init())
      .def_rw("engine", &LaunchOptions::engine)
      .def_rw("model", &LaunchOptions::model)
      .def_rw("command", &LaunchOptions::command)
      .def_rw("extra_arguments", &LaunchOptions::extra_arguments)
      .def_rw("port", &LaunchOptions::port)
      .def_rw("boot_seconds", &LaunchOptions::boot_seconds)
      .def_rw("python", &LaunchOptions::python)
      .def_rw("ready_route", &LaunchOptions::ready_route)
      .def_rw("ready_body", &LaunchOptions::ready_body);
  nb::class_<Server>(module, "Server")
      .def(nb::init<LaunchOptions, const std::string&, nb::handle>(), "options"_a, "media_folder"_a, "accept"_a.none())
      .def_ro("url", &Server::url)
      .def_ro("log", &Server::log)
      .def("check_running", &Server::check_running)
      .def("stop", &Server::stop);
}

}  // namespace headrace::python
