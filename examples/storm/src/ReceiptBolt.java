import org.apache.storm.topology.BasicOutputCollector;
import org.apache.storm.topology.OutputFieldsDeclarer;
import org.apache.storm.topology.base.BaseBasicBolt;
import org.apache.storm.tuple.Fields;
import org.apache.storm.tuple.Tuple;
import org.apache.storm.tuple.Values;

/** Turns an order into a receipt. A basic bolt anchors what it emits, so the order is done only once that is. */
final class ReceiptBolt extends BaseBasicBolt {
    private static final long serialVersionUID = 1;

    @Override
    public void execute(Tuple order, BasicOutputCollector collector) {
        var receipt = "order %s: %s owes %s".formatted((Object[]) order.getStringByField("value").split(","));
        collector.emit(new Values(order.getStringByField("key"), receipt));
    }

    @Override
    public void declareOutputFields(OutputFieldsDeclarer declarer) {
        // The fields that KafkaBolt writes.
        declarer.declare(new Fields("key", "message"));
    }
}
