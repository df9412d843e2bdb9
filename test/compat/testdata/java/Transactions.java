import static org.apache.rocketmq.client.producer.LocalTransactionState.*;

import java.util.*;
import java.util.concurrent.CopyOnWriteArrayList;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.producer.*;
import org.apache.rocketmq.common.message.*;

public class Transactions extends Scenario {
    private static final int TIMEOUT = Integer.getInteger("transactionTimeout"), CHECK_MAX = Integer.getInteger("transactionCheckMax");
    /** Long enough for one more check, if the broker meant to make it. */
    private static final int QUIET_MILLIS = TIMEOUT + Integer.getInteger("transactionCheckInterval") + 1000;

    private final List<Inbox.Delivery> checks = new CopyOnWriteArrayList<>();
    private TransactionMQProducer producer;

    public void commitAndRollBack() throws Exception {
        begin(Map.of());
        producer.sendMessageInTransaction(message("rolled back"), ROLLBACK_MESSAGE);
        SendResult sent = producer.sendMessageInTransaction(message("committed", "tag", "key"), COMMIT_MESSAGE);
        MessageExt got = expectStored(topic, "committed").get(0);
        Check.equal("the message", List.of(got.getMsgId(), got.getTransactionId(), got.getTags(), got.getKeys(), got.getQueueOffset()),
            List.of(sent.getMsgId(), sent.getMsgId(), "tag", "key", 0));
        Thread.sleep(QUIET_MILLIS);
        Check.equal("checks of settled transactions", checks.size(), 0);
        expectStored(topic, "committed");
    }

    public void checkBackDecides() throws Exception {
        begin(Map.of("kept", COMMIT_MESSAGE, "dropped", ROLLBACK_MESSAGE));
        producer.sendMessageInTransaction(message("dropped"), UNKNOW);
        SendResult sent = producer.sendMessageInTransaction(message("kept", "tag", "key"), UNKNOW);
        expectStored(topic, "kept");
        Thread.sleep(QUIET_MILLIS);
        expectStored(topic, "kept");

        // The first check of each was answered "unknown", and the second settled it.
        Check.equal("checks of each", List.of(checksOf("kept").size(), checksOf("dropped").size()), "[2, 2]");
        var check = checksOf("kept").get(0);
        MessageExt half = check.message();
        Check.equal("the checked message", List.of(half.getTopic(), half.getTransactionId(), half.getTags(), half.getKeys()),
            List.of(topic, sent.getMsgId(), "tag", "key"));
        Check.between("the wait for the first check", check.at() - half.getBornTimestamp(), TIMEOUT, Check.DEADLINE_MILLIS);
    }

    public void immunityPutsOffTheCheck() throws Exception {
        begin(Map.of());
        Message message = message("immune");
        message.putUserProperty("CHECK_IMMUNITY_TIME_IN_SECONDS", "4");
        long before = Check.now();
        producer.sendMessageInTransaction(message, UNKNOW);
        Check.eventually(() -> Check.that(!checks.isEmpty(), "no check came"));
        Check.between("the wait for the first check", checks.get(0).at() - before, 4000, Check.DEADLINE_MILLIS);
    }

    public void checksHaveALimit() throws Exception {
        begin(Map.of());
        producer.sendMessageInTransaction(message(topic), UNKNOW);
        Check.eventually(() -> Check.that(checks.size() >= CHECK_MAX, "only " + checks.size() + " checks came"));
        Thread.sleep(QUIET_MILLIS);
        Check.equal("checks", checks.size(), CHECK_MAX);
        expectStored(topic);
        Check.eventually(() -> Check.equal("copies in the topic of abandoned transactions", Collections.frequency(bodies(stored("TRANS_CHECK_MAX_TIME_TOPIC")), topic), 1));
    }

    public void repeatedCommit() throws Exception {
        begin(Map.of());
        Message half = message("once");
        MessageAccessor.putProperty(half, "TRAN_MSG", "true");
        MessageAccessor.putProperty(half, "PGROUP", producer.getProducerGroup());
        SendResult sent = producer.send(half);
        expectStored(topic);
        for (int i = 0; i < 2; i++) {
            producer.getDefaultMQProducerImpl().endTransaction(half, sent, COMMIT_MESSAGE, null);
        }
        Thread.sleep(QUIET_MILLIS);
        expectStored(topic, APACHE ? new String[] {"once", "once"} : new String[] {"once"});
    }

    /** The copy keeps TRAN_MSG, which must not make a half message of the retry. */
    public void committedMessageIsRetried() throws Exception {
        begin(Map.of());
        producer.sendMessageInTransaction(message("twice"), COMMIT_MESSAGE);
        inbox(group).start((messages, context) -> messages.get(0).getReconsumeTimes() == 0
            ? ConsumeConcurrentlyStatus.RECONSUME_LATER : ConsumeConcurrentlyStatus.CONSUME_SUCCESS).expect("twice", "twice");
        expectStored(topic, "twice");
    }

    /** Starts a producer whose local outcome is a send's argument, and which gives these verdicts, by body, to a second check. */
    private void begin(Map<String, LocalTransactionState> verdicts) throws Exception {
        createTopic(1);
        producer = new TransactionMQProducer("p-" + topic, wire);
        producer.setTransactionListener(new TransactionListener() {
            public LocalTransactionState executeLocalTransaction(Message message, Object outcome) {
                return (LocalTransactionState) outcome;
            }

            public LocalTransactionState checkLocalTransaction(MessageExt half) {
                checks.add(new Inbox.Delivery(half, 0, Check.now()));
                return checksOf(body(half)).size() == 2 ? verdicts.getOrDefault(body(half), UNKNOW) : UNKNOW;
            }
        });
        start(producer).maxOffset(queue(0)); // so that it knows the broker
        wire.awaitHeartbeat();
    }

    private List<Inbox.Delivery> checksOf(String body) {
        return checks.stream().filter(check -> body(check.message()).equals(body)).toList();
    }
}
