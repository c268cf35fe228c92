# The project that scikit-build-core sees. The work is done in build/, so that pip and make share one compilation.
cmake_minimum_required(VERSION 3.28)
project(headrace_wheel LANGUAGES NONE)

cmake_path(SET clone NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../..)
add_custom_target(module ALL USES_TERMINAL VERBATIM WORKING_DIRECTORY ${clone}
  COMMAND ${CMAKE_COMMAND} --preset release --log-level=WARNING -DPython_EXECUTABLE=${Python_EXECUTABLE}
  COMMAND ${CMAKE_COMMAND} --build build --target _core)
install(SCRIPT ${clone}/build/python/cmake_install.cmake)
