import java.util.Properties;
import org.apache.kafka.clients.consumer.ConsumerConfig;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.KStream;
import org.apache.kafka.streams.kstream.KTable;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Repartitioned;
import org.apache.kafka.streams.processor.StateRestoreListener;

/**
 * Joins orders with their customers, and keeps the count and the sum of each region's sales, exactly once.
 *
 * <p>Arguments: the brokers, a prefix for all names, a folder for the state, and the milliseconds between commits.
 */
public final class Sales {
    private Sales() {}

    private static Topology topology(String prefix) {
        StreamsBuilder builder = new StreamsBuilder();
        // customer -> region
        KTable<String, String> regions = builder.table(prefix + "customers", Materialized.as("regions"));
        // order -> "customer,cents"
        KStream<String, String> orders = builder.stream(prefix + "orders");

        // region -> "order,cents"
        KStream<String, String> sales = orders
            .mapValues((order, value) -> value + "," + order)
            .selectKey((order, value) -> field(value, 0))
            .repartition(Repartitioned.as("by-customer"))
            .join(regions, (value, region) -> value + "," + region)
            .selectKey((customer, value) -> field(value, 3))
            .mapValues(value -> field(value, 2) + "," + field(value, 1));
        sales.to(prefix + "sales");

        // region -> "count,cents"
        sales.groupByKey(Grouped.as("by-region"))
            .aggregate(() -> "0,0", (region, sale, total) -> add(total, sale), Materialized.as("totals"))
            .toStream()
            .to(prefix + "totals");
        return builder.build();
    }

    private static String add(String total, String sale) {
        long count = Long.parseLong(field(total, 0)) + 1;
        long cents = Long.parseLong(field(total, 1)) + Long.parseLong(field(sale, 1));
        return count + "," + cents;
    }

    private static String field(String value, int index) {
        return value.split(",")[index];
    }

    public static void main(String[] arguments) {
        String prefix = arguments[1];
        Properties settings = new Properties();
        settings.put(StreamsConfig.BOOTSTRAP_SERVERS_CONFIG, arguments[0]);
        settings.put(StreamsConfig.APPLICATION_ID_CONFIG, prefix + "sales");
        settings.put(StreamsConfig.STATE_DIR_CONFIG, arguments[2]);
        settings.put(StreamsConfig.PROCESSING_GUARANTEE_CONFIG, StreamsConfig.EXACTLY_ONCE_V2);
        settings.put(StreamsConfig.COMMIT_INTERVAL_MS_CONFIG, arguments[3]);
        settings.put(StreamsConfig.DEFAULT_KEY_SERDE_CLASS_CONFIG, Serdes.StringSerde.class);
        settings.put(StreamsConfig.DEFAULT_VALUE_SERDE_CLASS_CONFIG, Serdes.StringSerde.class);
        // Without a cache every update is written, so that one which is lost or repeated shows.
        settings.put(StreamsConfig.STATESTORE_CACHE_MAX_BYTES_CONFIG, 0);
        // The default of 30 s is longer than this job runs.
        settings.put(StreamsConfig.REPARTITION_PURGE_INTERVAL_MS_CONFIG, 1000);
        // A restart then takes over at once, and does not wait for the old session to expire.
        settings.put(ConsumerConfig.GROUP_INSTANCE_ID_CONFIG, "only");

        KafkaStreams streams = new KafkaStreams(topology(prefix), settings);
        streams.setGlobalStateRestoreListener(new RestoreReport());
        Runtime.getRuntime().addShutdownHook(new Thread(streams::close));
        streams.start();
    }

    private static final class RestoreReport implements StateRestoreListener {
        @Override
        public void onRestoreStart(TopicPartition changelog, String store, long from, long to) {}

        @Override
        public void onBatchRestored(TopicPartition changelog, String store, long last, long records) {}

        @Override
        public void onRestoreEnd(TopicPartition changelog, String store, long records) {
            System.out.println("restored " + records + " records of " + store + " from " + changelog);
        }
    }
}
