import static org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus.*;
import static org.apache.rocketmq.client.producer.LocalTransactionState.*;

import java.util.*;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.rocketmq.client.producer.*;
import org.apache.rocketmq.common.message.*;

/** Messages that are sent a second time: by an application, or as retries. Apache's broker fails most of these. */
public class Forwards extends Scenario {
    public void committedMessage() throws Exception {
        if (APACHE) {
            return;
        }
        createTopic(1);
        TransactionMQProducer producer = transactional(COMMIT_MESSAGE, new AtomicInteger());
        producer.sendMessageInTransaction(message("m"), COMMIT_MESSAGE);
        producer.send(expectStored(topic, "m").get(0));
        Check.equal("stored at once", bodies(stored(topic)), "[m, m]");
        producer.sendMessageInTransaction(stored(topic).get(1), ROLLBACK_MESSAGE);
        Check.equal("stored after a rollback", bodies(stored(topic)), "[m, m]");
        producer.sendMessageInTransaction(stored(topic).get(1), COMMIT_MESSAGE);
        expectStored(topic, "m", "m", "m");
    }

    public void delayedMessage() throws Exception {
        if (APACHE) {
            return;
        }
        createTopic(1);
        Message message = message("m");
        message.setDelayTimeLevel(2);
        send(message, 0);
        send(expectStored(topic, "m").get(0), 0);
        MessageExt second = stored(topic).get(1);
        second.setDelayTimeLevel(2);
        send(second, 0);
        MessageExt third = expectStored(topic, "m", "m", "m").get(2);
        Check.between("the new delay", third.getStoreTimestamp() - third.getBornTimestamp(), 2000, Check.DEADLINE_MILLIS);
    }

    public void cancellingATimerNeedsItsTime() throws Exception {
        if (APACHE) {
            return;
        }
        createTopic(1);
        Message cancel = message("cancel");
        MessageAccessor.putProperty(cancel, "TIMER_DEL_UNIQKEY", "key");
        Check.refused("a cancellation", 13, () -> send(cancel, 0));
    }

    public void anotherDelayIsNoRepeat() throws Exception {
        createTopic(1);
        Message message = message("m");
        send(message, 0);
        message.setDelayTimeLevel(1);
        send(message, 0);
        expectStored(topic, "m", "m");
    }

    public void fullPropertiesAreRetried() throws Exception {
        if (APACHE) {
            return;
        }
        createTopic(1);
        Message message = message("full");
        message.putUserProperty("v", "v".repeat(32_670));
        producer().send(List.of(message)); // the broker adds nothing to a batch's
        Inbox inbox = failOnce(group);
        Check.equal("the retry's property", inbox.deliveries.get(1).message().getProperty("v").length(), 32_670);
        expectStored("%DLQ%" + group, "full");
    }

    public void longGroupIsRetried() throws Exception {
        if (APACHE) {
            return;
        }
        createTopic(1);
        send(message("full"), 0);
        failOnce(group + "g".repeat(100));
    }

    private Inbox failOnce(String group) throws Exception {
        Inbox inbox = inbox(group);
        inbox.consumer.setMaxReconsumeTimes(1);
        inbox.start((messages, context) -> RECONSUME_LATER).expect("full", "full");
        MessageExt retry = inbox.deliveries.get(1).message();
        Check.equal("the retry's topic, and its queue's", List.of(retry.getTopic(), retry.getCommitLogOffset() > inbox.deliveries.get(0).message().getCommitLogOffset()),
            List.of(topic, true));
        return inbox;
    }

    public void theSenderIsAsked() throws Exception {
        if (APACHE) {
            return;
        }
        createTopic(1);
        AtomicInteger misdirected = new AtomicInteger();
        transactional(ROLLBACK_MESSAGE, misdirected).maxOffset(queue(0)); // so that it knows the broker
        wire.awaitHeartbeat();
        TransactionMQProducer sender = transactional(COMMIT_MESSAGE, new AtomicInteger());
        for (String body : numbered("m", 20)) {
            sender.sendMessageInTransaction(message(body), UNKNOW);
        }
        Check.eventually(() -> Check.equal("decided", stored(topic).size() + misdirected.get(), 20));
        Check.equal("checks that went to the other producer", misdirected.get(), 0);
    }

    @Slow
    public void anAbsentProducerIsAskedOnItsReturn() throws Exception {
        if (APACHE) {
            return;
        }
        createTopic(1);
        TransactionMQProducer sender = transactional(UNKNOW, new AtomicInteger());
        sender.sendMessageInTransaction(message("m"), UNKNOW);
        sender.shutdown();
        Thread.sleep(Integer.getInteger("transactionTimeout") + (Integer.getInteger("transactionCheckMax") + 2) * Integer.getInteger("transactionCheckInterval"));
        transactional(COMMIT_MESSAGE, new AtomicInteger()).maxOffset(queue(0));
        expectStored(topic, "m");
    }

    /** Starts a producer whose local outcome is a send's argument, and which gives one verdict to every check. */
    private TransactionMQProducer transactional(LocalTransactionState verdict, AtomicInteger checks) throws Exception {
        var producer = new TransactionMQProducer("p-" + topic, wire);
        producer.setTransactionListener(new TransactionListener() {
            public LocalTransactionState executeLocalTransaction(Message message, Object outcome) {
                return (LocalTransactionState) outcome;
            }

            public LocalTransactionState checkLocalTransaction(MessageExt half) {
                checks.incrementAndGet();
                return verdict;
            }
        });
        return start(producer);
    }
}
