# Everything that builds, tests and lints headrace. `make` creates it under .env/.
name: headrace
channels:
  - conda-forge
dependencies:
  # Toolchain. clang, because GCC spills the accumulators of the int8 kernels and runs them at under half the speed.
  - clangxx 21.*
  - clang-tools 22.*  # 22 skips the libraries' headers, which halves the time of lint
  - clang-22  # for clang-tidy's built-in headers
  - compiler-rt 21.*
  - lld 21.*
  - sysroot_linux-64 2.28.*
  - cmake >=3.28,<5
  - ninja
  - ccache
  - pkg-config
  - patchelf
  # Libraries. Warnings are errors, so a major release that we have not built against could break the build.
  - cli11 >=2.5,<3
  - cpp-httplib 0.43.*
  - ffmpeg >=8,<10 *lgpl*
  - fmt >=11,<13
  - icu
  - inja 3.*
  - libarchive
  - libarrow >=23,<26
  - libcurl
  - libflac
  - libhwy >=1.2,<2
  - libparquet
  - libsentencepiece 0.2.*
  - nanobind 2.*
  - nlohmann_json 3.*
  - openssl >=3
  - pcre2
  - pugixml 1.*
  - simdjson 4.*
  - soxr
  - tomlplusplus 3.*
  - zlib
  # Tests and lint
  - gtest 1.*
  - gmock
  - python 3.12.*
  - pytest >=8,<10
  - numpy
  - pyarrow
  - python-duckdb
  - mypy 1.*
  - ruff 0.16.*
  - pip
