import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;

/** This scenario needs a broker that is not writable, and whose topic "drained" has the message "poison". */
public class Draining extends Scenario {
    public void sendsFailAndRetriesWork() throws Exception {
        topic = "drained";
        Check.refused("a send with an old route", 16, () -> send(message("late"), 0));
        Inbox concurrent = inbox(group), orderly = inbox(group + "-orderly");
        concurrent.consumer.setMaxReconsumeTimes(1);
        concurrent.start((messages, context) -> ConsumeConcurrentlyStatus.RECONSUME_LATER);
        orderly.consumer.setMaxReconsumeTimes(1);
        orderly.startOrderly(message -> false);

        expectStored("%DLQ%" + group, "poison");
        expectStored("%DLQ%" + group + "-orderly", "poison");
        var attempts = concurrent.of("poison");
        Check.between("the pause before the retry", attempts.get(1).at() - attempts.get(0).at(), 3000, Check.DEADLINE_MILLIS);
        expectStored(topic, "poison");
    }
}
