find_package(CURL REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(simdjson REQUIRED)

headrace_library(remote USES base text engine media LINKS CURL::libcurl OpenSSL::Crypto simdjson::simdjson)
target_compile_definitions(headrace_remote PRIVATE HEADRACE_USER_AGENT="headrace/${PROJECT_VERSION}")

add_executable(perplexity ${PROJECT_SOURCE_DIR}/tests/tools/perplexity.cc)
set_target_properties(perplexity PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(perplexity PRIVATE headrace_engine headrace_remote)
