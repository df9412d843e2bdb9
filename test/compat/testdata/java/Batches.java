import java.util.*;
import org.apache.rocketmq.client.hook.*;

public class Batches extends Scenario {
    public void hookReachesEachMessage() throws Exception {
        createTopic(1);
        producer().getDefaultMQProducerImpl().registerSendMessageHook(new SendMessageHook() {
            public String hookName() {
                return "tracing";
            }

            public void sendMessageBefore(SendMessageContext context) {
                context.getMessage().putUserProperty("traceparent", "00-trace");
            }

            public void sendMessageAfter(SendMessageContext context) {}
        });
        producer().send(List.of(message("a"), message("b")));
        Check.equal("traceparent", expectStored(topic, "a", "b").stream().map(m -> m.getUserProperty("traceparent")).toList(), "[00-trace, 00-trace]");
    }

    public void largePull() throws Exception {
        createTopic(1);
        producer().send(numbered("m", 60).stream().map(this::message).toList());
        expectStored(topic, numbered("m", 60).toArray(String[]::new));
        Check.equal("pulled", pullConsumer(group).pull(queue(0), "*", 0, 50).getMsgFoundList().size(), APACHE ? 32 : 50);
    }
}
