<!-- What Spark needs to write the tests' Iceberg tables. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>keyjoin</groupId>
  <artifactId>lake-writers</artifactId>
  <version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.iceberg</groupId>
      <artifactId>iceberg-spark-runtime-4.1_2.13</artifactId>
      <version>1.11.0</version>
    </dependency>
  </dependencies>
</project>
