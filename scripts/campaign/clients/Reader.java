import java.time.Duration;
import java.util.Collection;
import java.util.HashMap;
import java.util.Map;
import java.util.Random;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.TopicPartition;

final class Reader implements Runnable, ConsumerRebalanceListener {
    private static final Map<String, Map<String, Object>> ROLES = Map.of(
            "tail", Map.of(),
            "classic", Map.of(
                    "group.id", "classic",
                    "isolation.level", "read_committed",
                    "max.poll.interval.ms", 20_000,
                    "session.timeout.ms", 6000,
                    "heartbeat.interval.ms", 500),
            "consumer", Map.of(
                    "group.id", "consumer",
                    "isolation.level", "read_committed",
                    "max.poll.interval.ms", 20_000,
                    "group.protocol", "consumer"));

    private final Client client;
    private final Random random = new Random();
    private final Map<TopicPartition, OffsetAndMetadata> positions = new HashMap<>();

    Reader(Client client) {
        this.client = client;
    }

    @Override
    public void run() {
        var consumer = client.consumer(ROLES.get(client.role));
        boolean isMember = !client.role.equals("tail");
        if (isMember) {
            consumer.subscribe(client.places.stream().map(TopicPartition::topic).distinct().toList(), this);
        } else {
            consumer.assign(client.places);
        }
        while (client.tick()) {
            // A failure here, such as a bad checksum, ends the client with an alarm.
            for (var record : consumer.poll(Duration.ofMillis(100))) {
                var place = new TopicPartition(record.topic(), record.partition());
                client.note("Read", place, record.offset(), record.value().strip());
                positions.put(place, new OffsetAndMetadata(record.offset() + 1));
            }
            // Until records come, the consumer may be fetching its own offsets, and another fetch would cancel that.
            if (!isMember || positions.isEmpty()) {
                continue;
            }
            try {
                if (random.nextDouble() < 0.3) {
                    client.fetchOffsets(consumer, client.places);
                } else {
                    commit(consumer);
                }
            } catch (KafkaException failure) {
                System.err.println(Client.now() + " " + client.name + ": " + failure);
            }
        }
    }

    private void commit(KafkaConsumer<String, String> consumer) {
        var offsets = Map.copyOf(positions);
        positions.clear();
        long began = Client.now();
        offsets.forEach((place, next) -> client.note("Committing", place, next.offset(), began));
        consumer.commitSync(offsets, Client.PATIENCE);
        offsets.forEach((place, next) -> client.note("Committed", place, next.offset(), began));
    }

    @Override
    public void onPartitionsAssigned(Collection<TopicPartition> places) {
        places.forEach(place -> client.note("Placed", place));
    }

    @Override
    public void onPartitionsRevoked(Collection<TopicPartition> places) {
        positions.keySet().removeAll(places);
    }
}
