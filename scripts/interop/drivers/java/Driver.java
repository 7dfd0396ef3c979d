import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.AlterConfigOp;
import org.apache.kafka.clients.admin.ConfigEntry;
import org.apache.kafka.clients.admin.NewPartitions;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Drives Kafka's Java client. `interop/driver.py` describes the commands. */
final class Driver implements ConsumerRebalanceListener {
    private final BufferedReader input = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    private final Map<String, Object> common;
    private final String mode;

    private Driver(String address, String mode) {
        this.common = new HashMap<>(Map.of("bootstrap.servers", address, "client.id", "driver"));
        var lines = System.getenv().getOrDefault("DRIVER_JAVA", "").lines();
        lines.map(line -> line.split("=", 2)).forEach(pair -> common.put(pair[0], pair[1]));
        this.mode = mode;
    }

    public static void main(String[] arguments) throws Exception {
        var driver = new Driver(arguments[0], arguments[1]);
        for (String line; (line = driver.input.readLine()) != null; say("ok")) {
            var words = line.split(" ");
            switch (words[0]) {
                case "produce" -> driver.produce(words[1], words[2], words[3], List.of(words).subList(4, words.length));
                case "consume" -> driver.consume(words[1], words[2], Integer.parseInt(words[3]));
                default -> driver.administer(words);
            }
        }
    }

    private static void say(Object... words) {
        System.out.println(Stream.of(words).map(String::valueOf).collect(Collectors.joining(" ")));
    }

    private static String numbers(Collection<TopicPartition> partitions) {
        return partitions.stream().map(each -> String.valueOf(each.partition())).collect(Collectors.joining(" "));
    }

    private void produce(String topic, String codec, String idempotent, List<String> records) throws Exception {
        var settings = new HashMap<>(common);
        settings.putAll(Map.of("compression.type", codec, "enable.idempotence", idempotent));
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            var sent = new ArrayList<Future<?>>();
            for (var text : records) {
                var fields = text.split(",");
                var record = new ProducerRecord<>(topic, fields[0], fields[1]);
                record.headers().add(fields[2], fields[3].getBytes(UTF_8));
                sent.add(producer.send(record));
            }
            for (var each : sent) {
                each.get();
            }
        }
    }

    @Override
    public void onPartitionsAssigned(Collection<TopicPartition> moved) {
        say("assigned", numbers(moved));
    }

    @Override
    public void onPartitionsRevoked(Collection<TopicPartition> moved) {
        say("revoked", numbers(moved));
    }

    private void consume(String topic, String group, int left) {
        var settings = new HashMap<>(common);
        settings.putAll(Map.of("group.id", group, "group.protocol", mode, "auto.offset.reset", "earliest"));
        settings.putAll(Map.of("enable.auto.commit", false, "max.poll.records", 1));
        var closed = CompletableFuture.runAsync(() -> input.lines().forEach(line -> {}));
        try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(List.of(topic), this);
            while (left > 0 && !closed.isDone()) {
                for (var record : consumer.poll(Duration.ofMillis(100))) {
                    var fields = new ArrayList<>(List.of(record.key(), record.value()));
                    record.headers().forEach(each -> fields.add(each.key() + "," + new String(each.value(), UTF_8)));
                    say("record", record.partition(), record.offset(), String.join(",", fields));
                    left--;
                    try {
                        consumer.commitSync();
                    } catch (KafkaException error) {
                        say("uncommitted", error);
                    }
                }
            }
        }
    }

    private void administer(String[] words) throws Exception {
        var subject = words.length > 1 ? words[1] : "";
        var resource = new ConfigResource(ConfigResource.Type.TOPIC, subject);
        try (var admin = Admin.create(common)) {
            switch (words[0]) {
                case "create" -> {
                    var topic = new NewTopic(subject, Integer.parseInt(words[2]), (short) 1);
                    admin.createTopics(List.of(topic.configs(Map.of(words[3], words[4])))).all().get();
                }
                case "partitions" -> Dialect.describe(admin, subject).partitions()
                        .forEach(each -> say(each.partition(), each.leader().id()));
                case "settings" -> admin.describeConfigs(List.of(resource)).all().get().get(resource).entries()
                        .forEach(entry -> say(entry.name(), entry.value()));
                case "alter" -> {
                    var change = new AlterConfigOp(new ConfigEntry(words[2], words[3]), AlterConfigOp.OpType.SET);
                    admin.incrementalAlterConfigs(Map.of(resource, List.of(change))).all().get();
                }
                case "grow" -> {
                    var count = NewPartitions.increaseTo(Integer.parseInt(words[2]));
                    admin.createPartitions(Map.of(subject, count)).all().get();
                }
                case "delete" -> admin.deleteTopics(List.of(subject)).all().get();
                case "groups" -> Dialect.groups(admin).forEach(Driver::say);
                case "members" -> {
                    var group = admin.describeConsumerGroups(List.of(subject)).all().get().get(subject);
                    for (var member : group.members()) {
                        say(Dialect.state(group), member.clientId(), numbers(member.assignment().topicPartitions()));
                    }
                }
                case "offsets" -> admin.listConsumerGroupOffsets(subject).partitionsToOffsetAndMetadata().get()
                        .forEach((each, committed) -> say(each.partition(), committed.offset()));
                case "delete-group" -> admin.deleteConsumerGroups(List.of(subject)).all().get();
                default -> throw new IllegalArgumentException(words[0]);
            }
        }
    }
}
