pkg_check_modules(FFmpeg REQUIRED IMPORTED_TARGET libavformat libavcodec libavutil libswscale)
pkg_check_modules(Flac REQUIRED IMPORTED_TARGET flac)
pkg_check_modules(Soxr REQUIRED IMPORTED_TARGET soxr)

headrace_library(media USES base features LINKS PkgConfig::FFmpeg PkgConfig::Flac PkgConfig::Soxr TEST_LINKS PkgConfig::FFmpeg)

find_program(FFMPEG_PROGRAM ffmpeg REQUIRED)
find_program(FLAC_PROGRAM flac REQUIRED)
target_compile_definitions(media_test PRIVATE FFMPEG_PROGRAM="${FFMPEG_PROGRAM}" FLAC_PROGRAM="${FLAC_PROGRAM}")

add_executable(check_flac ${PROJECT_SOURCE_DIR}/tests/tools/check_flac.cc)
set_target_properties(check_flac PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_include_directories(check_flac PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(check_flac PRIVATE headrace_media PkgConfig::FFmpeg)

# It takes one file of tasks/, and so need not wait for Arrow's users to compile.
add_executable(stages ${PROJECT_SOURCE_DIR}/tests/tools/stages.cc ../tasks/visual_opener.cc)
set_target_properties(stages PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(stages PRIVATE headrace_engine headrace_media)
