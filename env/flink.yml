# Flink, for the benchmark. Its JDBC connector is in flink-jdbc.xml.
channels: [conda-forge]
dependencies:
  - apache-flink-libraries=2.2
  - python=3.12
