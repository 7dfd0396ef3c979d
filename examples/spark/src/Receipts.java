import java.util.ArrayList;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.apache.spark.streaming.Durations;
import org.apache.spark.streaming.api.java.JavaStreamingContext;
import org.apache.spark.streaming.kafka010.CanCommitOffsets;
import org.apache.spark.streaming.kafka010.ConsumerStrategies;
import org.apache.spark.streaming.kafka010.HasOffsetRanges;
import org.apache.spark.streaming.kafka010.KafkaUtils;
import org.apache.spark.streaming.kafka010.LocationStrategies;

/**
 * A direct DStream that writes a receipt for each order. It keeps no checkpoint: it commits a batch's offsets once the
 * receipts are written, and a restarted job goes on from there. So each is written at least once.
 */
@SuppressWarnings("deprecation") // All of the DStream API is.
public final class Receipts {
    private Receipts() {}

    public static void main(String[] arguments) throws InterruptedException {
        if (arguments.length != 2) {
            System.err.println("usage: Receipts BROKERS PREFIX");
            System.exit(2);
        }
        var brokers = arguments[0];
        var prefix = arguments[1];
        var spark = new JavaStreamingContext(LocalSpark.settings("receipts"), Durations.seconds(1));

        Map<String, Object> consumer = Map.of(
                "bootstrap.servers", brokers,
                "group.id", prefix + "receipts",
                // A restarted job takes its own place in the group, and need not wait for its old session to end.
                "group.instance.id", "driver",
                "enable.auto.commit", false,
                "auto.offset.reset", "earliest",
                "key.deserializer", StringDeserializer.class,
                "value.deserializer", StringDeserializer.class);
        var orders = KafkaUtils.createDirectStream(
                spark,
                LocationStrategies.PreferConsistent(),
                ConsumerStrategies.<String, String>Subscribe(List.of(prefix + "orders"), consumer));

        orders.foreachRDD(batch -> {
            batch.foreachPartition(partition -> write(brokers, prefix + "receipts", partition));
            var ranges = ((HasOffsetRanges) batch.rdd()).offsetRanges();
            ((CanCommitOffsets) orders.inputDStream()).commitAsync(ranges);
        });
        spark.start();
        spark.awaitTermination();
    }

    /** Fails unless every receipt is acknowledged, so that no commit passes one that is missing. */
    private static void write(String brokers, String topic, Iterator<ConsumerRecord<String, String>> orders)
            throws Exception {
        if (!orders.hasNext()) {
            return;
        }
        Map<String, Object> settings = Map.of("bootstrap.servers", brokers);
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            var sent = new ArrayList<Future<?>>();
            orders.forEachRemaining(order -> {
                var receipt = "order %s: %s owes %s".formatted((Object[]) order.value().split(","));
                sent.add(producer.send(new ProducerRecord<>(topic, order.key(), receipt)));
            });
            for (var acknowledgement : sent) {
                acknowledgement.get();
            }
        }
    }
}
