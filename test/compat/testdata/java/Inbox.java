import java.util.*;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.function.Predicate;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.consumer.listener.*;
import org.apache.rocketmq.common.message.*;

/** A push consumer, with a record of its deliveries. */
class Inbox {
    /** The count of attempts is copied, because an orderly consumer changes it in the message. */
    record Delivery(MessageExt message, int reconsumeTimes, long at) {}

    final DefaultMQPushConsumer consumer;
    final List<Delivery> deliveries = new CopyOnWriteArrayList<>();

    Inbox(DefaultMQPushConsumer consumer) {
        this.consumer = consumer;
    }

    Inbox broadcasting() {
        // The constant is found by name, because each generation has the type in another package.
        consumer.setMessageModel(Enum.valueOf(consumer.getMessageModel().getDeclaringClass(), "BROADCASTING"));
        return this;
    }

    Inbox start() throws Exception {
        return start((messages, context) -> ConsumeConcurrentlyStatus.CONSUME_SUCCESS);
    }

    Inbox start(MessageListenerConcurrently listener) throws Exception {
        consumer.registerMessageListener((MessageListenerConcurrently) (messages, context) -> {
            record(messages.get(0));
            return listener.consumeMessage(messages, context);
        });
        consumer.start();
        return this;
    }

    Inbox startOrderly(Predicate<MessageExt> succeeds) throws Exception {
        consumer.setSuspendCurrentQueueTimeMillis(100);
        consumer.registerMessageListener((MessageListenerOrderly) (messages, context) -> {
            record(messages.get(0));
            return succeeds.test(messages.get(0)) ? ConsumeOrderlyStatus.SUCCESS : ConsumeOrderlyStatus.SUSPEND_CURRENT_QUEUE_A_MOMENT;
        });
        consumer.start();
        return this;
    }

    private void record(MessageExt message) {
        deliveries.add(new Delivery(message, message.getReconsumeTimes(), Check.now()));
    }

    /** Returns the bodies in the order of delivery. */
    List<String> bodies() {
        return deliveries.stream().map(d -> Scenario.body(d.message)).toList();
    }

    List<Delivery> of(String body) {
        return deliveries.stream().filter(d -> Scenario.body(d.message).equals(body)).toList();
    }

    /** Waits for as many deliveries as there are bodies, and requires exactly those, in any order. */
    void expect(List<String> bodies) throws Exception {
        Check.Step same = () -> Check.equal("delivered to " + consumer.getConsumerGroup(), Scenario.sorted(bodies()), Scenario.sorted(bodies));
        Check.eventually(() -> {
            if (deliveries.size() < bodies.size()) {
                same.run();
            }
        });
        same.run();
    }

    void expect(String... bodies) throws Exception {
        expect(List.of(bodies));
    }

    /** Waits until this member works on exactly so many of the topic's queues. */
    void awaitQueues(String topic, int count) throws Exception {
        var table = consumer.getDefaultMQPushConsumerImpl().getRebalanceImpl().getProcessQueueTable();
        Check.eventually(() -> Check.equal("queues of " + consumer.getInstanceName(),
            table.keySet().stream().filter(queue -> queue.getTopic().equals(topic)).count(), count));
    }

    /** Returns the offsets that the consumer has reached in a topic, by queue. */
    List<Long> offsets(String topic) {
        return List.copyOf(new TreeMap<>(consumer.getDefaultMQPushConsumerImpl().getOffsetStore().cloneOffsetTable(topic)).values());
    }

    /** Commits the consumer's offsets now. By itself, it would first do so after 10 s. */
    void commit() {
        consumer.getDefaultMQPushConsumerImpl().persistConsumerOffset();
    }

    String clientId() {
        return consumer.buildMQClientId();
    }
}
