import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.serialization.SimpleStringSchema;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.util.ParameterTool;
import org.apache.kafka.clients.producer.ProducerRecord;

import static java.nio.charset.StandardCharsets.UTF_8;

/**
 * For each order, writes what its customer has spent so far, exactly once. A checkpoint holds the offsets, the totals
 * and the prepared transactions together, so a restored job neither skips nor repeats an order.
 *
 * <p>{@code RunningTotals --brokers HOST:PORT --checkpoints FOLDER [--restore CHECKPOINT] [--prefix TEXT]}
 */
public final class RunningTotals {
    public record Order(long id, String customer, long amount) {
        static Order parse(String line) {
            var fields = line.split(",");
            return new Order(Long.parseLong(fields[0]), fields[1], Long.parseLong(fields[2]));
        }

        ProducerRecord<byte[], byte[]> toRecord(String topic) {
            var line = id + "," + customer + "," + amount;
            return new ProducerRecord<>(topic, customer.getBytes(UTF_8), line.getBytes(UTF_8));
        }
    }

    private RunningTotals() {}

    public static void main(String[] arguments) throws Exception {
        var options = ParameterTool.fromArgs(arguments);
        var brokers = options.getRequired("brokers");
        var prefix = options.get("prefix", "");

        var orders = KafkaSource.<String>builder()
                .setBootstrapServers(brokers)
                .setTopics(prefix + "orders")
                .setGroupId(prefix + "running-totals")
                .setProperty("isolation.level", "read_committed")
                .setStartingOffsets(OffsetsInitializer.earliest())
                .setValueOnlyDeserializer(new SimpleStringSchema())
                .build();
        var totals = KafkaSink.<Order>builder()
                .setBootstrapServers(brokers)
                .setDeliveryGuarantee(DeliveryGuarantee.EXACTLY_ONCE)
                .setTransactionalIdPrefix(prefix + "totals")
                .setProperty("transaction.timeout.ms", LocalFlink.TRANSACTION_TIMEOUT_MS)
                .setRecordSerializer((total, context, timestamp) -> total.toRecord(prefix + "totals"))
                .build();

        var flink = LocalFlink.environment(options);
        flink.fromSource(orders, WatermarkStrategy.noWatermarks(), "orders")
                .map(Order::parse)
                .keyBy(Order::customer)
                .reduce((total, order) -> new Order(order.id(), order.customer(), total.amount() + order.amount()))
                .sinkTo(totals);
        flink.execute("running totals");
    }
}
