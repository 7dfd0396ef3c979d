import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.protocol.ByteBufferAccessor;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.coordinator.group.generated.OffsetCommitKey;
import org.apache.kafka.coordinator.group.generated.OffsetCommitValue;

/**
 * Prints each group's lag on a topic whenever it changes. As Burrow does, it asks no coordinator: it follows
 * __consumer_offsets, whose records it decodes with Kafka's own classes.
 *
 * <p>Arguments: the brokers and the topic.
 */
public final class Lag {
    private static final String OFFSETS = "__consumer_offsets";
    /** A key starts with its record's type. The other types describe groups and their members. */
    private static final short COMMIT = 1;

    private record Reader(String group, TopicPartition partition) {}

    private final String topic;
    private final Map<Reader, Long> commits = new HashMap<>();

    private Lag(String topic) {
        this.topic = topic;
    }

    private void apply(ConsumerRecord<byte[], byte[]> record) {
        ByteBufferAccessor keyBytes = new ByteBufferAccessor(ByteBuffer.wrap(record.key()));
        if (keyBytes.readShort() != COMMIT) {
            return;
        }
        OffsetCommitKey key = new OffsetCommitKey(keyBytes, (short) 0);
        Reader reader = new Reader(key.group(), new TopicPartition(key.topic(), key.partition()));
        if (record.value() == null) {
            commits.remove(reader);
        } else if (key.topic().equals(topic)) {
            ByteBufferAccessor valueBytes = new ByteBufferAccessor(ByteBuffer.wrap(record.value()));
            short version = valueBytes.readShort();
            commits.put(reader, new OffsetCommitValue(valueBytes, version).offset());
        }
    }

    private Map<String, Long> byGroup(KafkaConsumer<?, ?> consumer) {
        Map<TopicPartition, Long> ends = consumer.endOffsets(partitions(consumer, topic));
        Map<String, Long> lags = new TreeMap<>();
        commits.forEach((reader, offset) -> lags.merge(reader.group(), ends.get(reader.partition()) - offset, Long::sum));
        return lags;
    }

    private static List<TopicPartition> partitions(KafkaConsumer<?, ?> consumer, String topic) {
        return consumer.partitionsFor(topic).stream().map(each -> new TopicPartition(topic, each.partition())).toList();
    }

    public static void main(String[] arguments) {
        Map<String, Object> settings = Map.of(
            "bootstrap.servers", arguments[0],
            "auto.offset.reset", "earliest",
            // Offsets of a transaction count only once it commits.
            "isolation.level", "read_committed");
        Lag lag = new Lag(arguments[1]);
        try (var consumer = new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
            consumer.assign(partitions(consumer, OFFSETS));
            Map<String, Long> printed = Map.of();
            while (true) {
                consumer.poll(Duration.ofMillis(500)).forEach(lag::apply);
                Map<String, Long> lags = lag.byGroup(consumer);
                if (!lags.equals(printed)) {
                    System.out.println("lag " + lags);
                    printed = lags;
                }
            }
        }
    }
}
