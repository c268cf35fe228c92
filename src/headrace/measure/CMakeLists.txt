find_package(inja REQUIRED)
find_package(nlohmann_json REQUIRED)

headrace_library(measure USES base kernels text media corpus tasks pipeline LINKS pantor::inja)
target_link_libraries(headrace_measure PUBLIC nlohmann_json::nlohmann_json)
target_compile_definitions(headrace_measure PRIVATE HEADRACE_VERSION="${PROJECT_VERSION}")

file(READ report/page.html page)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS report/page.html)
file(CONFIGURE OUTPUT report_page.inc CONTENT "R\"page(@page@)page\"\n" @ONLY)
target_include_directories(headrace_measure PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
