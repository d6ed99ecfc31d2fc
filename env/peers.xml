<!-- For the engines that the benchmark runs beside ours. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>keyjoin</groupId>
  <artifactId>peers</artifactId>
  <version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.postgresql</groupId>
      <artifactId>postgresql</artifactId>
      <version>42.7.15</version>
    </dependency>
  </dependencies>
</project>
