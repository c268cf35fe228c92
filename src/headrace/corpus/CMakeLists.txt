find_package(Arrow REQUIRED)
find_package(Parquet REQUIRED)
find_package(ICU REQUIRED COMPONENTS uc)
find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(pugixml REQUIRED)
find_package(simdjson REQUIRED)
pkg_check_modules(libarchive REQUIRED IMPORTED_TARGET libarchive)

set(libraries Arrow::arrow_shared Parquet::parquet_shared ICU::uc nlohmann_json::nlohmann_json OpenSSL::Crypto
    PkgConfig::libarchive pugixml::pugixml simdjson::simdjson)
headrace_library(corpus USES base text remote LINKS ${libraries} TEST_LINKS ${libraries})
