import java.nio.file.Path;
import java.time.Duration;
import org.apache.flink.configuration.CheckpointingOptions;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.configuration.ExternalizedCheckpointRetention;
import org.apache.flink.configuration.JobManagerOptions;
import org.apache.flink.configuration.RestOptions;
import org.apache.flink.configuration.StateRecoveryOptions;
import org.apache.flink.configuration.TaskManagerOptions;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.util.ParameterTool;

/** Flink inside this process. It keeps checkpoints in {@code --checkpoints}, and starts from {@code --restore}. */
final class LocalFlink {
    /** Flink asks for an hour, but brokers allow 15 minutes. A job must be restored within this time. */
    static final String TRANSACTION_TIMEOUT_MS = "900000";

    private static final String LOOPBACK = "127.0.0.1";

    private LocalFlink() {}

    static StreamExecutionEnvironment environment(ParameterTool options) {
        var checkpoints = Path.of(options.getRequired("checkpoints"));
        var settings = new Configuration()
                .set(JobManagerOptions.BIND_HOST, LOOPBACK)
                .set(TaskManagerOptions.BIND_HOST, LOOPBACK)
                .set(RestOptions.BIND_ADDRESS, LOOPBACK)
                // Output is committed, and so becomes visible, with each checkpoint.
                .set(CheckpointingOptions.CHECKPOINTING_INTERVAL, Duration.ofSeconds(2))
                .set(CheckpointingOptions.CHECKPOINTS_DIRECTORY, checkpoints.toUri().toString())
                .set(CheckpointingOptions.EXTERNALIZED_CHECKPOINT_RETENTION,
                        ExternalizedCheckpointRetention.RETAIN_ON_CANCELLATION);
        if (options.has("restore")) {
            settings.set(StateRecoveryOptions.SAVEPOINT_PATH, options.get("restore"));
        }
        return StreamExecutionEnvironment.createLocalEnvironment(2, settings);
    }
}
