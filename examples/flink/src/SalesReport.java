import java.time.ZoneOffset;
import org.apache.flink.table.api.bridge.java.StreamTableEnvironment;
import org.apache.flink.util.ParameterTool;

/**
 * Streaming SQL over the orders since a given time: the sales of each minute, and what each customer has paid within
 * 30 seconds of ordering. Both are written exactly once.
 *
 * <p>{@code SalesReport --since EPOCH_MILLIS}, and the options of {@link RunningTotals}
 */
public final class SalesReport {
    private static final String ORDERS = """
            CREATE TABLE orders (
              id BIGINT, customer STRING, amount BIGINT,
              placed TIMESTAMP_LTZ(3) METADATA FROM 'timestamp',
              WATERMARK FOR placed AS placed - INTERVAL '1' SECOND
            ) WITH (
              'connector' = 'kafka', 'topic' = '{prefix}orders', 'format' = 'csv',
              'properties.bootstrap.servers' = '{brokers}',
              'scan.startup.mode' = 'timestamp', 'scan.startup.timestamp-millis' = '{since}'
            )""";

    private static final String PAYMENTS = """
            CREATE TABLE payments (
              order_id BIGINT,
              received TIMESTAMP_LTZ(3) METADATA FROM 'timestamp',
              WATERMARK FOR received AS received - INTERVAL '1' SECOND
            ) WITH (
              'connector' = 'kafka', 'topic' = '{prefix}payments', 'format' = 'csv',
              'properties.bootstrap.servers' = '{brokers}',
              'scan.startup.mode' = 'earliest-offset'
            )""";

    // POOLING reuses a few transactional ids, where the default takes new ones for every checkpoint.
    private static final String EXACTLY_ONCE = """
            'properties.bootstrap.servers' = '{brokers}',
            'properties.transaction.timeout.ms' = '%s',
            'sink.delivery-guarantee' = 'exactly-once',
            'sink.transaction-naming-strategy' = 'POOLING'
            """.formatted(LocalFlink.TRANSACTION_TIMEOUT_MS);

    private static final String MINUTES = """
            CREATE TABLE minute_sales (began STRING, orders BIGINT, amount BIGINT) WITH (
              'connector' = 'kafka', 'topic' = '{prefix}minutes', 'format' = 'csv',
              'sink.transactional-id-prefix' = '{prefix}minutes', %s
            )""".formatted(EXACTLY_ONCE);

    private static final String PAID = """
            CREATE TABLE paid (customer STRING PRIMARY KEY NOT ENFORCED, orders BIGINT, amount BIGINT) WITH (
              'connector' = 'upsert-kafka', 'topic' = '{prefix}paid',
              'key.format' = 'raw', 'value.format' = 'csv', 'value.fields-include' = 'EXCEPT_KEY',
              'sink.transactional-id-prefix' = '{prefix}paid', %s
            )""".formatted(EXACTLY_ONCE);

    private static final String REPORT = """
            EXECUTE STATEMENT SET BEGIN
              INSERT INTO minute_sales
                SELECT DATE_FORMAT(window_start, 'HH:mm'), COUNT(*), SUM(amount)
                FROM TUMBLE(TABLE orders, DESCRIPTOR(placed), INTERVAL '1' MINUTE)
                GROUP BY window_start, window_end;
              INSERT INTO paid
                SELECT customer, COUNT(*), SUM(amount)
                FROM orders JOIN payments
                  ON id = order_id AND received BETWEEN placed AND placed + INTERVAL '30' SECOND
                GROUP BY customer;
            END""";

    private SalesReport() {}

    public static void main(String[] arguments) throws Exception {
        var options = ParameterTool.fromArgs(arguments);
        var sql = StreamTableEnvironment.create(LocalFlink.environment(options));
        sql.getConfig().setLocalTimeZone(ZoneOffset.UTC);
        for (var table : new String[] {ORDERS, PAYMENTS, MINUTES, PAID}) {
            sql.executeSql(table.replace("{brokers}", options.getRequired("brokers"))
                    .replace("{prefix}", options.get("prefix", ""))
                    .replace("{since}", options.getRequired("since")));
        }
        sql.executeSql(REPORT).await();
    }
}
