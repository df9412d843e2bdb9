import java.util.List;
import java.util.concurrent.CompletableFuture;
import org.apache.rocketmq.client.consumer.*;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.impl.MQClientAPIImpl;
import org.apache.rocketmq.client.impl.consumer.DefaultMQPushConsumerImpl;
import org.apache.rocketmq.common.message.*;
import org.apache.rocketmq.remoting.protocol.header.PopMessageRequestHeader;

/** Consumers that get their queues from the broker, which tells them to pull or to pop. */
public class Pops extends Scenario {
    public void theBrokerDividesTheQueues() throws Exception {
        createTopic(4);
        Inbox first = member().start(), second = member().start();
        first.awaitQueues(topic, 2);
        second.awaitQueues(topic, 2);
        List<String> sent = spread("m", 4, 4);
        Check.eventually(() -> Check.equal("delivered", sorted(first.bodies(), second.bodies()), sent));
    }

    @Slow
    public void popModeSharesOneQueueAndRetries() throws Exception {
        createTopic(1);
        Check.contains(Mqadmin.attempt("setConsumeMode -b %s -t %s -g %s -m POP", BROKER, topic, group), "success");
        List<Inbox> members = List.of(member(), member());
        for (Inbox member : members) {
            member.consumer.subscribe(topic, "wanted");
            var delays = DefaultMQPushConsumerImpl.class.getDeclaredMethod("getPopDelayLevel");
            delays.setAccessible(true);
            ((int[]) delays.invoke(member.consumer.getDefaultMQPushConsumerImpl()))[0] = 1; // The first retry would take 10 s.
            member.start((messages, context) -> body(messages.get(0)).equals("flaky") && messages.get(0).getReconsumeTimes() == 0
                ? ConsumeConcurrentlyStatus.RECONSUME_LATER : ConsumeConcurrentlyStatus.CONSUME_SUCCESS);
        }
        send(message("flaky", "wanted", ""), 0);
        send(message("unwanted", "other", ""), 0);
        Check.eventually(() -> {
            send(message("m", "wanted", ""), 0);
            Check.that(members.stream().noneMatch(member -> member.of("m").isEmpty()), "a member has had no message");
        });
        Check.eventually(() -> Check.equal("the attempts", members.stream().flatMap(member -> member.of("flaky").stream())
            .map(Inbox.Delivery::reconsumeTimes).sorted().toList(), List.of(0, 1)));
        Check.that(members.stream().allMatch(member -> member.of("unwanted").isEmpty()), "the filter let a message through");
        expectCommitted(group, stored(topic).size());
    }

    /** Java's consumers use neither by themselves. */
    public void orderedPopAndBatchAck() throws Exception {
        createTopic(1);
        fill("m", 3, 1);
        List<MessageExt> batch = pop("1", 2);
        Check.equal("the first batch", bodies(batch), List.of("m0", "m1"));
        Check.equal("while that is hidden", pop("2", 2), List.of());
        var acked = new CompletableFuture<AckResult>();
        api().batchAckMessageAsync(BROKER, TIMEOUT_MILLIS, new AckCallback() {
            public void onSuccess(AckResult result) {
                acked.complete(result);
            }

            public void onException(Throwable e) {
                acked.completeExceptionally(e);
            }
        }, topic, group, batch.stream().map(message -> message.getProperty("POP_CK")).toList());
        Check.equal("the ack", acked.get().getStatus(), AckStatus.OK);
        Check.equal("the second batch", bodies(pop("3", 2)), List.of("m2"));
    }

    private Inbox member() throws Exception {
        Inbox inbox = inbox(group);
        inbox.consumer.setClientRebalance(false);
        return inbox;
    }

    private MQClientAPIImpl api() throws Exception {
        return producer().getDefaultMQProducerImpl().getMqClientFactory().getMQClientAPIImpl();
    }

    private List<MessageExt> pop(String attempt, int count) throws Exception {
        var header = new PopMessageRequestHeader();
        header.setConsumerGroup(group);
        header.setTopic(topic);
        header.setQueueId(-1);
        header.setMaxMsgNums(count);
        header.setInvisibleTime(3_600_000);
        header.setInitMode(0);
        header.setOrder(true);
        header.setAttemptId(attempt);
        var popped = new CompletableFuture<PopResult>();
        api().popMessageAsync(BROKER_NAME, BROKER, header, TIMEOUT_MILLIS, new PopCallback() {
            public void onSuccess(PopResult result) {
                popped.complete(result);
            }

            public void onException(Throwable e) {
                popped.completeExceptionally(e);
            }
        });
        return popped.get().getPopStatus() == PopStatus.FOUND ? popped.get().getMsgFoundList() : List.of();
    }
}
