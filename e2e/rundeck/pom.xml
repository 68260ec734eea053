<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>kubernetes-workloads</groupId>
  <artifactId>rundeck-driver</artifactId>
  <version>0</version>
  <properties>
    <rundeck.version>5.4.0-20240618</rundeck.version>
  </properties>
  <dependencies>
    <dependency>
      <groupId>org.rundeck</groupId>
      <artifactId>rundeck-core</artifactId>
      <version>${rundeck.version}</version>
    </dependency>
  </dependencies>
</project>
