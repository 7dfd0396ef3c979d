import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;
import java.util.stream.Stream;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;

/** What writers and readers share. `history.py` describes the events. */
final class Client {
    static final Duration PATIENCE = Duration.ofSeconds(8);
    static final CountDownLatch STOPPING = new CountDownLatch(1);

    final String name;
    final String role;
    final List<TopicPartition> places;
    private final String brokers;
    private final OutputStream history;
    private final int pauseMs;

    Client(String brokers, OutputStream history, int pauseMs, String work) {
        String[] fields = work.split(":");
        this.brokers = brokers;
        this.history = history;
        this.pauseMs = pauseMs;
        this.name = fields[0];
        this.role = fields[1];
        this.places = Stream.of(fields[2].split(","))
                .map(place -> place.split("-"))
                .map(words -> new TopicPartition(words[0], Integer.parseInt(words[1])))
                .toList();
    }

    static long now() {
        return System.nanoTime() / 1000;
    }

    /** Waits a moment, and says whether to go on. */
    boolean tick() {
        try {
            return !STOPPING.await(pauseMs, TimeUnit.MILLISECONDS);
        } catch (InterruptedException interrupted) {
            throw new IllegalStateException(interrupted);
        }
    }

    void note(String kind, Object... fields) {
        var line = new StringBuilder().append(now()).append(' ').append(name).append(' ').append(kind);
        for (Object field : fields) {
            line.append(' ').append(field);
        }
        try {
            history.write((line.toString().replace('\n', ' ') + "\n").getBytes(UTF_8));
        } catch (IOException failure) {
            throw new UncheckedIOException(failure);
        }
    }

    Map<String, Object> settings(Map<String, Object> own) {
        var all = new HashMap<>(own);
        all.putAll(Map.of(
                "bootstrap.servers", brokers,
                "client.id", name,
                "request.timeout.ms", 4000,
                "reconnect.backoff.max.ms", 500,
                "socket.connection.setup.timeout.ms", 2000,
                "socket.connection.setup.timeout.max.ms", 2000,
                "metadata.max.age.ms", 3000));
        return all;
    }

    KafkaConsumer<String, String> consumer(Map<String, Object> own) {
        var all = settings(own);
        all.putAll(Map.of(
                "enable.auto.commit", false,
                "auto.offset.reset", "earliest",
                "fetch.min.bytes", 10_000,
                "fetch.max.wait.ms", 2 * pauseMs));
        return new KafkaConsumer<>(all, new StringDeserializer(), new StringDeserializer());
    }

    void fetchOffsets(KafkaConsumer<String, String> consumer, List<TopicPartition> wanted) {
        long began = now();
        var offsets = consumer.committed(Set.copyOf(wanted), PATIENCE);
        for (var place : wanted) {
            note("Fetched", place, offsets.get(place) == null ? -1 : offsets.get(place).offset(), began);
        }
    }
}
