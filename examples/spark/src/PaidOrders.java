import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.streaming.DataStreamReader;

import static org.apache.spark.sql.functions.expr;

/**
 * Structured Streaming: joins two topics, and writes the orders that were paid within 30 seconds. A restarted query
 * goes on from its checkpoint and repeats the batch that was under way, so each is written at least once.
 */
public final class PaidOrders {
    private PaidOrders() {}

    public static void main(String[] arguments) throws Exception {
        if (arguments.length != 4) {
            System.err.println("usage: PaidOrders BROKERS PREFIX CHECKPOINT_FOLDER STARTING_OFFSETS");
            System.exit(2);
        }
        var brokers = arguments[0];
        var prefix = arguments[1];
        var checkpoint = arguments[2];
        var startingOffsets = arguments[3];
        var spark = SparkSession.builder().config(LocalSpark.settings("paid orders")).getOrCreate();

        var orders = topic(spark, brokers, prefix + "orders")
                // Such as {"orders": {"0": 100, "1": 0}}. It counts only while there is no checkpoint.
                .option("startingOffsets", startingOffsets)
                .option("maxOffsetsPerTrigger", 800)
                .load()
                .selectExpr(
                        "from_csv(string(value), 'id LONG, customer STRING, amount LONG') AS sale",
                        "timestamp AS placed")
                .withWatermark("placed", "10 minutes");
        var payments = topic(spark, brokers, prefix + "payments")
                .option("startingOffsets", "earliest")
                .load()
                .selectExpr("bigint(string(value)) AS order_id", "timestamp AS received")
                .withWatermark("received", "10 minutes");

        orders.join(payments, expr("sale.id = order_id AND received BETWEEN placed AND placed + INTERVAL 30 SECONDS"))
                .selectExpr("sale.customer AS key", "to_csv(sale) AS value")
                .writeStream()
                .format("kafka")
                .option("kafka.bootstrap.servers", brokers)
                .option("topic", prefix + "paid")
                .option("checkpointLocation", checkpoint)
                .start()
                .awaitTermination();
    }

    private static DataStreamReader topic(SparkSession spark, String brokers, String name) {
        return spark.readStream().format("kafka").option("kafka.bootstrap.servers", brokers).option("subscribe", name);
    }
}
