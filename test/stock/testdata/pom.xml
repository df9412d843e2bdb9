<!-- Names one of RocketMQ's artifacts, so that Maven can fetch it with all that it needs. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>uringmq</groupId>
  <artifactId>compat</artifactId>
  <version>0</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.rocketmq</groupId>
      <artifactId>${rocketmq.artifact}</artifactId>
      <version>${rocketmq.version}</version>
    </dependency>
  </dependencies>
</project>
