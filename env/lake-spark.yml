# The Spark that writes the tests' lake tables. Paimon and Hudi have no plugin for a later one yet.
channels: [conda-forge]
dependencies:
  - pyspark=4.0
  - python=3.12
