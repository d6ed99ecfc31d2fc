# Compiler, engine and libraries. The built program finds its libraries here.
channels: [conda-forge]
dependencies:
  - gxx_linux-64=14.4
  - cmake=4.4
  - ninja=1.13
  - ccache=4.14
  - mold=2.40
  - pkg-config=0.29
  - python=3.12
  - pip=26
  - libduckdb=1.5.1
  - python-duckdb=1.5.1
  - libpq=18
  - libsqlite=3
  - simdjson=4.6
  - nlohmann_json=3.12
  - cli11=2.7
  - mariadb-connector-c=3.4
  - libhiredis=1.3
  - libcurl=8
  - librdkafka=2.14
  - prometheus-cpp=1.3
  - gtest=1.18
  - pytest=9
  - psycopg=3.3
