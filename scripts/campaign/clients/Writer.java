import java.time.Duration;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.TimeoutException;
import org.apache.kafka.common.protocol.Errors;
import org.apache.kafka.common.serialization.StringSerializer;

final class Writer implements Runnable {
    static final Map<String, Map<String, Object>> ROLES = Map.of(
            "idempotent", Map.of(
                    "delivery.timeout.ms", Integer.MAX_VALUE, "max.block.ms", Integer.MAX_VALUE, "batch.size", 256),
            "once", noRetry("all"),
            "hasty", noRetry("1"),
            "transactional", Map.of(
                    "transaction.timeout.ms", 10_000, "delivery.timeout.ms", 8000, "max.block.ms", 8000));
    private static final int MOST_UNANSWERED = 500;

    private final Client client;
    private final Random random = new Random();
    private final AtomicInteger unanswered = new AtomicInteger();
    private long records;
    private long transactions;

    Writer(Client client) {
        this.client = client;
    }

    private static Map<String, Object> noRetry(String acks) {
        return Map.of(
                "acks", acks,
                "enable.idempotence", false,
                "retries", 0,
                "delivery.timeout.ms", 5000,
                "max.block.ms", 1000);
    }

    @Override
    public void run() {
        if (client.role.equals("transactional")) {
            transact();
            return;
        }
        var producer = producer(Map.of());
        while (client.tick()) {
            if (unanswered.get() < MOST_UNANSWERED) {
                client.places.forEach(place -> send(producer, place));
            }
        }
        producer.flush();
    }

    private KafkaProducer<String, String> producer(Map<String, Object> more) {
        var settings = client.settings(ROLES.get(client.role));
        settings.putAll(more);
        return new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer());
    }

    private void send(KafkaProducer<String, String> producer, TopicPartition place) {
        long number = ++records;
        String value = client.name + "/" + number;
        // Most keys are soon written again, and the rest stay.
        String key = Long.toString(number % 9 == 0 ? number : number % 16);
        String padded = value + " ".repeat(place.topic().equals("trimmed") ? 2000 : 0);
        client.note("Sent", place, value, key, transactions);
        unanswered.incrementAndGet();
        producer.send(new ProducerRecord<>(place.topic(), place.partition(), key, padded), (written, failure) -> {
            unanswered.decrementAndGet();
            if (failure == null) {
                client.note("Acked", place, written.offset(), value);
            } else {
                client.note("Failed", value, Errors.forException(failure).code());
            }
        });
    }

    private void transact() {
        var consumer = client.consumer(Map.of("group.id", client.name));
        while (client.tick()) {
            var producer = producer(Map.of("transactional.id", client.name));
            try {
                producer.initTransactions();
                client.fetchOffsets(consumer, client.places.subList(0, 1));
                while (client.tick()) {
                    transaction(producer, consumer);
                    if (random.nextDouble() < 0.2) {
                        client.fetchOffsets(consumer, client.places.subList(0, 1));
                    }
                }
            } catch (KafkaException | IllegalStateException failure) {
                System.err.println(Client.now() + " " + client.name + " starts again: " + failure);
            } finally {
                producer.close(Duration.ZERO);
            }
        }
    }

    private void fence() {
        var successor = producer(Map.of("transactional.id", client.name));
        try {
            successor.initTransactions();
        } finally {
            successor.close(Duration.ZERO);
        }
    }

    private void transaction(KafkaProducer<String, String> producer, KafkaConsumer<String, String> consumer) {
        long number = ++transactions;
        double fate = random.nextDouble();
        String outcome = "unknown";
        try {
            producer.beginTransaction();
            // The first place is never compacted, so it always shows what became of a transaction.
            var first = client.places.get(0);
            send(producer, first);
            random.ints(4, 0, client.places.size()).forEach(index -> send(producer, client.places.get(index)));
            producer.sendOffsetsToTransaction(Map.of(first, new OffsetAndMetadata(number)), consumer.groupMetadata());
            if (fate < 0.75) {
                client.note("Ending", number);
                producer.commitTransaction();
                outcome = "committed";
            } else if (fate < 0.98) {
                producer.flush();
                producer.abortTransaction();
                outcome = "aborted";
            } else {
                // A producer that has been replaced goes on, and none of this may show.
                producer.flush();
                fence();
                send(producer, first);
                producer.commitTransaction();
                outcome = "committed";
            }
        } catch (TimeoutException unanswerable) {
            throw unanswerable;
        } catch (KafkaException failure) {
            producer.abortTransaction();
            outcome = "aborted";
        } finally {
            client.note("Ended", number, outcome);
        }
    }
}
