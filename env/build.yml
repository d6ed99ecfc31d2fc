# Compiler, engine and libraries. The built program finds its libraries here.
channels: [conda-forge]
dependencies:
  - gxx_linux-64=14
  - cmake>=3.29
  - ninja
  - ccache
  - mold
  - python=3.12
  - pip
  - libduckdb=1.5.1
  - python-duckdb=1.5.1
  - libpq=18
  - libsqlite=3
  - mariadb-connector-c=3.4
  - libhiredis=1.3
  - libcurl=8
  - librdkafka=2.14
  - openssl=3
  - zlib=1
  - zstd
  - simdjson=4.6
  - nlohmann_json=3.12
  - cli11=2
  - cpp-httplib=0.43
  - prometheus-cpp=1.3
  - gtest=1
  - pytest=9
