import com.fasterxml.jackson.databind.JsonNode;
import java.net.InetSocketAddress;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.Statement;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.metastore.HiveMetaStore;
import org.apache.hadoop.hive.metastore.IHMSHandler;
import org.apache.hadoop.hive.metastore.RetryingHMSHandler;
import org.apache.hadoop.hive.metastore.TSetIpAddressProcessor;
import org.apache.hadoop.hive.metastore.txn.TxnDbUtil;
import org.apache.thrift.server.TThreadPoolServer;
import org.apache.thrift.transport.TServerSocket;

/**
 * A Hive metastore on loopback, started by a {@link Scenario} and configured by system properties.
 * It is compiled against Hive 2.3, so it calls what later versions changed by reflection.
 */
public final class Metastore {
    public static void main(String[] arguments) throws Exception {
        Scenario.play(arguments, Metastore::start);
    }

    private static Object start(JsonNode step) throws Exception {
        // Hive prints to standard output, which carries the answers.
        System.setOut(System.err);
        String version = step.get("version").asText();
        int port = step.get("port").asInt();
        if (version.equals("2.3")) {
            TxnDbUtil.prepDb(new HiveConf());
        } else if (step.hasNonNull("script")) {
            runScript(Path.of(step.get("script").asText()));
        }
        switch (version) {
            case "2.3" -> serve(handler(HiveConf.class, new HiveConf()), port);
            case "3.1" -> {
                Class<?> settings = Class.forName("org.apache.hadoop.hive.metastore.conf.MetastoreConf");
                Object conf = settings.getMethod("newMetastoreConf").invoke(null);
                serve(handler(Configuration.class, conf), port);
            }
            default -> new Thread(() -> runStock(port)).start();
        }
        return null;
    }

    private static void runScript(Path script) throws Exception {
        String url = System.getProperty("javax.jdo.option.ConnectionURL");
        try (Connection derby = DriverManager.getConnection(url);
                Statement statement = derby.createStatement()) {
            for (String sql : Files.readString(script).replaceAll("--.*", "").split(";")) {
                if (!sql.isBlank()) {
                    statement.execute(sql);
                }
            }
        }
    }

    private static IHMSHandler handler(Class<?> confType, Object conf) throws Exception {
        Object plain =
                HiveMetaStore.HMSHandler.class
                        .getConstructor(String.class, confType, boolean.class)
                        .newInstance("metastore", conf, false);
        return (IHMSHandler)
                RetryingHMSHandler.class
                        .getMethod("getProxy", confType, IHMSHandler.class, boolean.class)
                        .invoke(null, conf, plain, false);
    }

    /** Before version 4, Hive's own server can only listen on every address. */
    private static void serve(IHMSHandler handler, int port) throws Exception {
        var settings =
                new TThreadPoolServer.Args(new TServerSocket(new InetSocketAddress("127.0.0.1", port)));
        settings.processor(new TSetIpAddressProcessor<>(handler));
        new Thread(new TThreadPoolServer(settings)::serve).start();
    }

    private static void runStock(int port) {
        try {
            HiveMetaStore.main(new String[] {"-p", String.valueOf(port)});
        } catch (Throwable failure) {
            failure.printStackTrace();
            System.exit(1);
        }
    }
}
