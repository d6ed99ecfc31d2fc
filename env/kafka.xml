<!-- The Kafka broker that the tests and the benchmark start. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>keyjoin</groupId>
  <artifactId>kafka-broker</artifactId>
  <version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>kafka_2.13</artifactId>
      <version>4.1.0</version>
    </dependency>
  </dependencies>
</project>
