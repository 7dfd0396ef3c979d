import org.apache.spark.SparkConf;

/** Spark inside this process. */
final class LocalSpark {
    private LocalSpark() {}

    static SparkConf settings(String name) {
        return new SparkConf()
                .setAppName(name)
                // Two threads, and four tries for a task, as on a cluster.
                .setMaster("local[2,4]")
                .set("spark.driver.host", "127.0.0.1")
                .set("spark.ui.enabled", "false")
                .set("spark.log.level", "WARN")
                .set("spark.sql.shuffle.partitions", "2");
    }
}
