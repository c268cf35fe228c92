# Real servers for the tests. `make test` installs them under .env-servers/.
name: headrace-servers
channels:
  - conda-forge
dependencies:
  - llama.cpp * cpu*
  - minio-server
