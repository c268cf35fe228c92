find_package(inja REQUIRED)
find_package(nlohmann_json REQUIRED)

headrace_library(measure USES base kernels text media corpus tasks pipeline LINKS pantor::inja)
target_link_libraries(headrace_measure PUBLIC nlohmann_json::nlohmann_json)
target_compile_definitions(headrace_measure PRIVATE HEADRACE_VERSION="${PROJECT_VERSION}")
