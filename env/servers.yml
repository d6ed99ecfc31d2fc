# Servers that the tests and the benchmark start on loopback. Kafka's broker is in kafka.xml.
channels: [conda-forge]
dependencies:
  - postgresql=18
  - redis-server=8
  - mysql-server=9
  - openjdk=21
  - maven=3
  - openssl=3
  - minio-server
  - pyspark=4.1
  - python=3.12
