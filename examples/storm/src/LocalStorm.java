import java.net.InetSocketAddress;
import java.nio.file.Files;
import java.util.List;
import org.apache.storm.Config;
import org.apache.storm.LocalCluster;
import org.apache.storm.shade.org.apache.zookeeper.server.ServerCnxnFactory;
import org.apache.storm.shade.org.apache.zookeeper.server.ZooKeeperServer;

/** Storm inside this process. It keeps nothing from one start to the next. */
final class LocalStorm {
    private static final String LOOPBACK = "127.0.0.1";
    private static final int TICK_MS = 2000;
    private static final int MAX_CONNECTIONS = 100;

    private LocalStorm() {}

    static LocalCluster start() throws Exception {
        // The ZooKeeper that LocalCluster would start listens on every address.
        var folder = Files.createTempDirectory("zookeeper").toFile();
        var zooKeeper = ServerCnxnFactory.createFactory(new InetSocketAddress(LOOPBACK, 0), MAX_CONNECTIONS);
        zooKeeper.startup(new ZooKeeperServer(folder, folder, TICK_MS));
        return new LocalCluster.Builder()
                .withSupervisors(1)
                .withDaemonConf(Config.STORM_ZOOKEEPER_SERVERS, List.of(LOOPBACK))
                .withDaemonConf(Config.STORM_ZOOKEEPER_PORT, zooKeeper.getLocalPort())
                .withDaemonConf(Config.STORM_LOCAL_HOSTNAME, LOOPBACK)
                .withDaemonConf(Config.TOPOLOGY_ENABLE_MESSAGE_TIMEOUTS, true)
                .build();
    }
}
