import java.util.*;
import java.util.concurrent.*;
import java.util.function.Predicate;
import java.util.stream.LongStream;
import org.apache.rocketmq.client.impl.consumer.*;
import org.apache.rocketmq.common.message.MessageExt;

public class Ordering extends Scenario {
    public void keptAsAMemberJoinsAndLeaves() throws Exception {
        createTopic(4);
        var offsets = new ConcurrentHashMap<Integer, Queue<Long>>();
        Predicate<MessageExt> note = m -> offsets.computeIfAbsent(m.getQueueId(), id -> new ConcurrentLinkedQueue<>()).add(m.getQueueOffset());
        spread("alone", 40, 4);
        Inbox first = inbox(group).startOrderly(note);
        first.expect(numbered("alone", 40));
        // The proxy spreads requests over several connections, so the commit of a handover can arrive after its unlock.
        commitAt(first, 10, 4);

        Inbox second = inbox(group).startOrderly(note);
        first.awaitQueues(topic, 2);
        second.awaitQueues(topic, 2);
        spread("shared", 40, 4);
        Check.eventually(() -> Check.equal("deliveries to each", List.of(first.bodies().size(), second.bodies().size()), "[60, 20]"));

        stopSecondLockTimer(first);
        first.consumer.shutdown();
        spread("left", 40, 4);
        Check.eventually(() -> Check.that(second.bodies().containsAll(numbered("left", 40)), "the member that stayed got only " + second.bodies()));
        for (int id = 0; id < 4; id++) {
            // A handover may repeat what was not yet committed, but never skips ahead.
            Check.equal("the order in queue " + id, offsets.get(id).stream().distinct().toList(), LongStream.range(0, 30).boxed().toList());
        }
    }

    public void aLockHasOneHolder() throws Exception {
        createTopic(2);
        RebalanceImpl first = locker(group), second = locker(group);
        // The client waits only 1 s for a lock, which the first request on a connection can take on a busy host.
        Check.eventually(() -> Check.that(first.lock(queue(0)), "a free queue was refused"));
        Check.that(first.lock(queue(0)), "the holder cannot renew");
        Check.that(!second.lock(queue(0)), "two members hold one queue");
        Check.that(second.lock(queue(1)), "another queue was refused");
        Check.that(locker(group + "-other").lock(queue(0)), "another group was refused");
        second.unlock(queue(0), false);
        Check.that(!second.lock(queue(0)), "a member freed another's lock");
        first.unlock(queue(0), false);
        Check.that(second.lock(queue(0)), "a freed queue was refused");
    }

    /**
     * A 5.x orderly consumer renews its locks from two timers, and its shutdown leaves the one for POP running. If that one
     * fires just after the final unlock, the queues stay locked for a lease of 60 s, at Apache's broker too.
     */
    private static void stopSecondLockTimer(Inbox member) throws Exception {
        if (JAVA5) {
            var consumer = member.consumer.getDefaultMQPushConsumerImpl();
            var service = consumer.getClass().getDeclaredField("consumeMessagePopService");
            service.setAccessible(true);
            ((ConsumeMessageService) service.get(consumer)).shutdown(0);
        }
    }

    private RebalanceImpl locker(String group) throws Exception {
        var consumer = pullConsumer(group);
        consumer.maxOffset(queue(0)); // so that it knows the broker
        return consumer.getDefaultMQPullConsumerImpl().getRebalanceImpl();
    }
}
