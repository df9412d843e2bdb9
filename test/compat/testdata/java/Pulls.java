import java.util.*;
import java.util.concurrent.FutureTask;
import org.apache.rocketmq.client.consumer.*;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.MessageExt;

public class Pulls extends Scenario {
    public void statusesAndOffsets() throws Exception {
        createTopic(2);
        fill("m", 5, 1);
        var consumer = pullConsumer(group);
        PullResult found = consumer.pull(queue(0), "*", 1, 3);
        Check.equal("bodies", bodies(found.getMsgFoundList()), "[m1, m2, m3]");
        Check.equal("within the queue", summary(found), "FOUND next 4 of 0-5");
        Check.equal("at its end", summary(consumer.pull(queue(0), "*", 5, 3)), "NO_NEW_MSG next 5 of 0-5");
        Check.equal("beyond its end", summary(consumer.pull(queue(0), "*", 9, 3)), "OFFSET_ILLEGAL next " + (APACHE ? 5 : 0) + " of 0-5");
        Check.equal("with no match", summary(consumer.pull(queue(0), "absent", 0, 3)), "NO_MATCHED_MSG next 5 of 0-5");
        Check.equal("in an empty queue", summary(consumer.pull(queue(1), "*", 0, 3)), "NO_NEW_MSG next 0 of 0-0");
        Check.equal("min and max", List.of(consumer.minOffset(queue(0)), consumer.maxOffset(queue(0))), "[0, 5]");
        Check.equal("the earliest store time", consumer.earliestMsgStoreTime(queue(0)), stored(topic).get(0).getStoreTimestamp());

        for (int offset : List.of(4, 2)) {
            consumer.getDefaultMQPullConsumerImpl().updateConsumeOffsetToBroker(queue(0), offset, false);
            Check.equal("the stored offset", consumer.fetchConsumeOffset(queue(0), true), offset);
        }
    }

    public void parkedUntilAMessageComes() throws Exception {
        createTopic(1);
        var consumer = pullConsumer(group);
        producer();
        var pull = new FutureTask<>(() -> consumer.pullBlockIfNotFound(queue(0), "*", 0, 32));
        new Thread(pull).start();
        Thread.sleep(1000);
        Check.that(!pull.isDone(), "the pull was not parked");
        send(message("wakes it"), 0);
        Check.equal("the pull", summary(pull.get()), "FOUND next 1 of 0-1");
    }

    public void liteSubscribesAndCommits() throws Exception {
        createTopic(2);
        var before = fill("before", 10, 2);
        var first = lite();
        first.subscribe(topic, "*");
        first.start();
        Check.equal("polled", sorted(poll(first, 10)), sorted(before));
        first.commitSync();
        first.shutdown();
        expectCommitted(group, 5, 5);

        var after = fill("after", 4, 2);
        var second = lite();
        second.subscribe(topic, "*");
        second.start();
        Check.equal("polled by the next member", sorted(poll(second, 4)), sorted(after));
    }

    public void liteSeeks() throws Exception {
        createTopic(1);
        fill("old", 2, 1);
        long time = Check.moment();
        fill("recent", 2, 1);
        var consumer = lite();
        consumer.assign(List.of(queue(0)));
        consumer.start();
        Check.equal("from the first", poll(consumer, 4), "[old0, old1, recent0, recent1]");
        Check.equal("offsets before, amid and after the messages", List.of(consumer.offsetForTimestamp(queue(0), 1L),
            consumer.offsetForTimestamp(queue(0), time), consumer.offsetForTimestamp(queue(0), Check.moment())), "[0, 2, 4]");
        consumer.seek(queue(0), 2);
        Check.equal("from a time", poll(consumer, 2), "[recent0, recent1]");
        consumer.seekToEnd(queue(0));
        send(message("live"), 0);
        Check.equal("from the last", poll(consumer, 1), "[live]");
    }

    private DefaultLitePullConsumer lite() {
        var consumer = new DefaultLitePullConsumer(group, wire);
        manage(consumer, consumer::shutdown).setAutoCommit(false);
        consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
        return consumer;
    }

    private static List<String> poll(DefaultLitePullConsumer consumer, int count) throws Exception {
        var polled = new ArrayList<MessageExt>();
        Check.eventually(() -> {
            polled.addAll(consumer.poll(100));
            Check.that(polled.size() >= count, "polled " + bodies(polled) + ", want " + count);
        });
        return bodies(polled);
    }

    private static String summary(PullResult r) {
        return r.getPullStatus() + " next " + r.getNextBeginOffset() + " of " + r.getMinOffset() + "-" + r.getMaxOffset();
    }
}
