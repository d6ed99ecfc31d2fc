<!-- Flink's own JDBC connector, for the benchmark. The driver is in peers.xml. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>keyjoin</groupId>
  <artifactId>flink-jdbc</artifactId>
  <version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.flink</groupId>
      <artifactId>flink-connector-jdbc-postgres</artifactId>
      <version>4.1.0-2.2</version>
    </dependency>
  </dependencies>
</project>
