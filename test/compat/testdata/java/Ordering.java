import com.alibaba.fastjson.JSON;
import java.util.*;
import java.util.concurrent.*;
import java.util.function.Predicate;
import java.util.stream.*;
import org.apache.rocketmq.client.impl.MQClientAPIImpl;
import org.apache.rocketmq.client.impl.consumer.*;
import org.apache.rocketmq.client.impl.factory.MQClientInstance;
import org.apache.rocketmq.common.message.*;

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

        Inbox second = inbox(group);
        withoutRenewals(first, () -> {
            second.startOrderly(note);
            first.awaitQueues(topic, 2);
            second.awaitQueues(topic, 2);
        });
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
        Locker first = locker(group), second = locker(group);
        Check.that(first.lock(queue(0)), "a free queue was refused");
        Check.that(first.lock(queue(0)), "the holder cannot renew");
        Check.that(!second.lock(queue(0)), "two members hold one queue");
        Check.that(second.lock(queue(1)), "another queue was refused");
        Check.that(locker(group + "-other").lock(queue(0)), "another group was refused");
        second.unlock(queue(0));
        Check.that(!second.lock(queue(0)), "a member freed another's lock");
        first.unlock(queue(0));
        Check.that(second.lock(queue(0)), "a freed queue was refused");
    }

    /**
     * A renewal that has listed its queues before a rebalance gives one up takes that one back, for a lease of 60 s, at
     * Apache's broker too. Each timer renews under the monitor of its service.
     */
    private static void withoutRenewals(Inbox member, Check.Step step) throws Exception {
        var service = member.consumer.getDefaultMQPushConsumerImpl().getConsumeMessageService();
        synchronized (service) {
            synchronized (JAVA5 ? popService(member) : service) {
                step.run();
            }
        }
    }

    /**
     * A 5.x orderly consumer renews its locks from two timers, and its shutdown leaves the one for POP running. If that one
     * fires just after the final unlock, the queues stay locked for a lease of 60 s, at Apache's broker too.
     */
    private static void stopSecondLockTimer(Inbox member) throws Exception {
        if (JAVA5) {
            popService(member).shutdown(0);
        }
    }

    private static ConsumeMessageService popService(Inbox member) throws Exception {
        var consumer = member.consumer.getDefaultMQPushConsumerImpl();
        var service = consumer.getClass().getDeclaredField("consumeMessagePopService");
        service.setAccessible(true);
        return (ConsumeMessageService) service.get(consumer);
    }

    private Locker locker(String group) throws Exception {
        var consumer = pullConsumer(group);
        consumer.maxOffset(queue(0)); // so that it knows the broker
        return new Locker(group, consumer.getDefaultMQPullConsumerImpl().getRebalanceImpl().getmQClientFactory());
    }

    /** Makes a consumer's requests for locks. The consumer itself waits only 1 s, and takes a slow commit for a refusal. */
    private record Locker(String group, MQClientInstance client) {
        boolean lock(MessageQueue queue) throws Exception {
            return Set.of(queue).equals(call("lockBatchMQ", queue, TIMEOUT_MILLIS));
        }

        void unlock(MessageQueue queue) throws Exception {
            call("unlockBatchMQ", queue, TIMEOUT_MILLIS, false);
        }

        /** The method is found by name, because each generation has its body's type in another package. */
        private Object call(String name, MessageQueue queue, Object... more) throws Exception {
            var method = Stream.of(MQClientAPIImpl.class.getMethods()).filter(m -> m.getName().equals(name)).findAny().orElseThrow();
            String body = JSON.toJSONString(Map.of("consumerGroup", group, "clientId", client.getClientId(), "mqSet", Set.of(queue)));
            String address = client.findBrokerAddressInPublish(BROKER_NAME);
            var arguments = Stream.concat(Stream.of(address, JSON.parseObject(body, method.getParameterTypes()[1])), Stream.of(more));
            return method.invoke(client.getMQClientAPIImpl(), arguments.toArray());
        }
    }
}
