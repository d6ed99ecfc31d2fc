import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.EnvironmentSettings;
import org.apache.flink.table.api.TableEnvironment;

/** Usage: FlinkSql.java JOB.sql [SETTING=VALUE...]. Runs the statements on a cluster inside this process. */
public class FlinkSql {
  public static void main(String[] arguments) throws Exception {
    var configuration = new Configuration();
    for (int i = 1; i < arguments.length; i++) {
      var setting = arguments[i].split("=", 2);
      configuration.setString(setting[0], setting[1]);
    }
    var tables = TableEnvironment.create(
        EnvironmentSettings.newInstance().inStreamingMode().withConfiguration(configuration).build());
    for (var statement : Files.readString(Path.of(arguments[0])).split(";")) {
      tables.executeSql(statement).await();
    }
    System.exit(0);
  }
}
