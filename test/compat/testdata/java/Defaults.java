import java.util.*;
import org.apache.rocketmq.client.consumer.*;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueAveragely;
import org.apache.rocketmq.client.producer.*;

/** Clients with none of the options that the other scenarios set. */
public class Defaults extends Scenario {
    public void sendThenConsume() throws Exception {
        if (!PROXY.isEmpty()) {
            createTopic(4); // by default the proxy rejects a send to a topic that does not exist
        }
        var producer = new DefaultMQProducer("p-" + topic, wire);
        manageWithDefaults(producer, producer::shutdown);
        producer.start();
        var sent = new TreeSet<>(numbered("m", 8));
        for (String body : sent) {
            Check.eventually(() -> producer.send(message(body))); // 3 s can be too short on a busy host
        }
        awaitRoute(topic);

        var push = new DefaultMQPushConsumer(group, wire, new AllocateMessageQueueAveragely());
        manageWithDefaults(push, push::shutdown);
        push.subscribe(topic, "*");
        Inbox inbox = new Inbox(push).start();
        var lite = new DefaultLitePullConsumer(group + "-lite", wire);
        manageWithDefaults(lite, lite::shutdown);
        lite.subscribe(topic, "*");
        lite.start();
        var polled = new TreeSet<String>();
        Check.eventually(() -> {
            polled.addAll(bodies(lite.poll()));
            Check.equal("polled", polled, sent);
        });
        Check.eventually(() -> Check.equal("pushed", new TreeSet<>(inbox.bodies()), sent));
    }
}
