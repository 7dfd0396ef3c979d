import java.util.List;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.ConsumerGroupDescription;
import org.apache.kafka.clients.admin.TopicDescription;

/** The calls whose names differ between releases, as 4.4 has them. */
final class Dialect {
    private Dialect() {}

    static TopicDescription describe(Admin admin, String topic) throws Exception {
        return admin.describeTopics(List.of(topic)).allTopicNames().get().get(topic);
    }

    static List<String> groups(Admin admin) throws Exception {
        return admin.listGroups().all().get().stream().map(listed -> listed.groupId()).toList();
    }

    static Object state(ConsumerGroupDescription group) {
        return group.groupState();
    }
}
