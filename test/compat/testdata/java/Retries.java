import static org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus.*;

import java.util.List;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.common.message.MessageExt;

public class Retries extends Scenario {
    public void backOffThenDeadLetter() throws Exception {
        createTopic(1);
        SendResult sent = send(message("poison", "tag", "key"), 0);
        send(message("fine"), 0);
        Inbox inbox = inbox(group);
        inbox.consumer.setMaxReconsumeTimes(2);
        inbox.start((messages, context) -> body(messages.get(0)).equals("fine") ? CONSUME_SUCCESS : RECONSUME_LATER);

        MessageExt dead = expectStored("%DLQ%" + group, "poison").get(0);
        Check.equal("the dead letter", List.of(dead.getMsgId(), dead.getTags(), dead.getKeys(), dead.getReconsumeTimes(), dead.getProperty("RETRY_TOPIC")),
            List.of(sent.getMsgId(), "tag", "key", 3, topic));
        inbox.expect("fine", "poison", "poison", "poison");
        var attempts = inbox.of("poison");
        for (int i = 1; i < 3; i++) {
            MessageExt retry = attempts.get(i).message();
            Check.equal("retry " + i, List.of(retry.getTopic(), retry.getMsgId(), retry.getReconsumeTimes()), List.of(topic, sent.getMsgId(), i));
            Check.between("the pause before retry " + i, attempts.get(i).at() - attempts.get(i - 1).at(), (2 + i) * 1000, Check.DEADLINE_MILLIS);
        }
        expectStored("%RETRY%" + group, "poison", "poison");
        expectStored(topic, "poison", "fine");
    }

    public void listenerChoosesTheLevel() throws Exception {
        createTopic(1);
        send(message("slow"), 0);
        send(message("hopeless"), 0);
        Inbox inbox = inbox(group).start((messages, context) -> {
            context.setDelayLevelWhenNextConsume(body(messages.get(0)).equals("slow") ? 5 : -1);
            return messages.get(0).getReconsumeTimes() == 0 ? RECONSUME_LATER : CONSUME_SUCCESS;
        });
        inbox.expect("hopeless", "slow", "slow");
        Check.between("the pause", inbox.of("slow").get(1).at() - inbox.of("slow").get(0).at(), 5000, Check.DEADLINE_MILLIS);
        expectStored("%DLQ%" + group, "hopeless");
    }

    /** The copy keeps the property that delayed the original, which must not act again. */
    public void delayedMessageBecomesADeadLetter() throws Exception {
        createTopic(1);
        var message = message("delayed");
        message.setDelayTimeLevel(1);
        send(message, 0);
        Inbox inbox = inbox(group);
        inbox.consumer.setMaxReconsumeTimes(1);
        inbox.start((messages, context) -> RECONSUME_LATER);
        expectStored("%DLQ%" + group, "delayed");
        inbox.expect("delayed", "delayed");
        expectStored(topic, "delayed");
    }

    /** An orderly consumer retries in place, and then sends the message to the retry topic itself. */
    public void orderlyThenDeadLetter() throws Exception {
        createTopic(1);
        spread("m", 3, 1);
        Inbox inbox = inbox(group);
        inbox.consumer.setMaxReconsumeTimes(2);
        inbox.startOrderly(m -> !body(m).equals("m1"));
        MessageExt dead = expectStored("%DLQ%" + group, "m1").get(0);
        Check.equal("the dead letter's origin", dead.getProperty("RETRY_TOPIC"), topic);
        Check.eventually(() -> Check.equal("deliveries", inbox.bodies(), "[m0, m1, m1, m1, m2]"));
        Check.equal("attempts", inbox.of("m1").stream().map(Inbox.Delivery::reconsumeTimes).toList(), "[0, 1, 2]");
        expectStored("%RETRY%" + group);
    }
}
