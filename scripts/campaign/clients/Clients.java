import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;

/** The clients on Kafka's own library. `__init__.py` describes the arguments. */
final class Clients {
    private Clients() {}

    public static void main(String[] arguments) throws IOException, InterruptedException {
        OutputStream history = new FileOutputStream(arguments[1], true);
        List<Thread> writers = new ArrayList<>();
        for (String work : Arrays.copyOfRange(arguments, 3, arguments.length)) {
            var client = new Client(arguments[0], history, Integer.parseInt(arguments[2]), work);
            boolean writes = Writer.ROLES.containsKey(client.role);
            var thread = new Thread(writes ? new Writer(client) : new Reader(client), client.name);
            thread.setUncaughtExceptionHandler((dead, failure) -> {
                failure.printStackTrace();
                client.note("Alarm", "client-failed", client.name + ": " + failure);
            });
            thread.start();
            if (writes) {
                writers.add(thread);
            }
        }
        System.in.readAllBytes();
        Client.STOPPING.countDown();
        for (Thread writer : writers) {
            writer.join();
        }
        // Closing a consumer can wait long for its coordinator.
        Runtime.getRuntime().halt(0);
    }
}
