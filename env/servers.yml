# Servers that the tests and the benchmark start on loopback.
channels: [conda-forge]
dependencies:
  - postgresql=18
  - redis-server
  - mysql-server
  - openjdk=21
  - maven=3
  - openssl=3
