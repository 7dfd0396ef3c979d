import java.util.Properties;
import org.apache.kafka.common.serialization.StringSerializer;
import org.apache.storm.Config;
import org.apache.storm.generated.StormTopology;
import org.apache.storm.kafka.bolt.KafkaBolt;
import org.apache.storm.kafka.spout.FirstPollOffsetStrategy;
import org.apache.storm.kafka.spout.KafkaSpout;
import org.apache.storm.kafka.spout.KafkaSpoutConfig;
import org.apache.storm.kafka.spout.KafkaSpoutConfig.ProcessingGuarantee;
import org.apache.storm.topology.TopologyBuilder;

/**
 * Two topologies that write a receipt for each order, and differ only in when the spout commits an offset. At least
 * once, it commits after the receipt is written, so a crash may repeat some. At most once, it commits before it emits
 * the order, so a crash may lose some.
 */
public final class Receipts {
    private Receipts() {}

    public static void main(String[] arguments) throws Exception {
        if (arguments.length != 2) {
            System.err.println("usage: Receipts BROKERS PREFIX");
            System.exit(2);
        }
        var brokers = arguments[0];
        var prefix = arguments[1];
        var orders = prefix + "orders";

        var storm = LocalStorm.start();
        storm.submitTopology("at-least-once", new Config(),
                topology(brokers, orders, prefix + "at-least-once", ProcessingGuarantee.AT_LEAST_ONCE));
        storm.submitTopology("at-most-once", new Config(),
                topology(brokers, orders, prefix + "at-most-once", ProcessingGuarantee.AT_MOST_ONCE));
        Thread.currentThread().join();
    }

    /** {@code name} is that of the group, and of the topic for the receipts. */
    private static StormTopology topology(String brokers, String orders, String name, ProcessingGuarantee guarantee) {
        var spout = KafkaSpoutConfig.builder(brokers, orders)
                .setProp("group.id", name)
                .setFirstPollOffsetStrategy(FirstPollOffsetStrategy.UNCOMMITTED_EARLIEST)
                .setProcessingGuarantee(guarantee)
                .setOffsetCommitPeriodMs(2000)
                .build();

        var producer = new Properties();
        producer.put("bootstrap.servers", brokers);
        producer.put("key.serializer", StringSerializer.class.getName());
        producer.put("value.serializer", StringSerializer.class.getName());
        var writer = new KafkaBolt<String, String>().withProducerProperties(producer).withTopicSelector(name);

        var builder = new TopologyBuilder();
        builder.setSpout("orders", new KafkaSpout<>(spout));
        builder.setBolt("receipts", new ReceiptBolt()).shuffleGrouping("orders");
        builder.setBolt("writer", writer).shuffleGrouping("receipts");
        return builder.createTopology();
    }
}
