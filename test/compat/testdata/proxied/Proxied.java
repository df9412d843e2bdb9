import org.apache.rocketmq.common.TopicConfig;
import org.apache.rocketmq.common.message.Message;

public class Proxied extends Scenario {
    /** The proxy asks the broker for the type, which is NORMAL for a topic without one. */
    public void topicTypeIsEnforced() throws Exception {
        ADMIN.createAndUpdateTopicConfig(BROKER, new TopicConfig(topic, 1, 1, 6));
        awaitRoute(topic);
        send(message("plain"), 0);
        Message delayed = message("delayed");
        delayed.setDelayTimeLevel(1);
        Check.refused("a delay in a NORMAL topic", 13, () -> send(delayed, 0));
    }
}
