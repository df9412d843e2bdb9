import java.time.Duration;
import java.util.*;
import org.apache.rocketmq.common.message.*;

public class Timers extends Scenario {
    /** Apache's timers are precise to a second. */
    private static final int EARLY_MILLIS = APACHE ? 1000 : 0;

    public void eachFormIsNeverEarly() throws Exception {
        createTopic(2);
        Inbox inbox = inbox(group).start();
        inbox.awaitQueues(topic, 2);
        producer();
        Message seconds = message("seconds"), millis = message("millis");
        set(seconds, "setDelayTimeSec", "TIMER_DELAY_SEC", 3);
        set(millis, "setDelayTimeMs", "TIMER_DELAY_MS", 2345);
        long start = Check.now();
        for (Message message : List.of(seconds, millis, at("instant", start + 2789), at("past", start - 5000))) {
            send(message, 1);
        }
        inbox.expect("seconds", "millis", "instant", "past");
        Map.of("seconds", 3000, "millis", 2345, "instant", 2789, "past", 0).forEach((body, wait) -> {
            var delivery = inbox.of(body).get(0);
            Check.between("the wait of " + body, delivery.at() - start, wait - EARLY_MILLIS, Check.DEADLINE_MILLIS);
            Check.equal("the queue of " + body, delivery.message().getQueueId(), 1);
        });
    }

    public void fireInTheOrderOfTheirTimes() throws Exception {
        createTopic(1);
        send(message("now"), 0);
        long first = Check.now() + 6000, step = APACHE ? 1000 : 1;
        for (int i : List.of(3, 0, 4, 2, 1)) {
            send(at("t" + i, first + i * step), 0);
        }
        expectStored(topic, "now", "t0", "t1", "t2", "t3", "t4");
    }

    public void horizon() throws Exception {
        createTopic(1);
        send(at("far", Check.now() + Duration.ofDays(APACHE ? 2 : 364).toMillis()), 0);
        Check.refused("a timer beyond the horizon", 13, () -> send(at("too far", Check.now() + Duration.ofDays(APACHE ? 4 : 400).toMillis()), 0));
        Message garbled = message("garbled");
        MessageAccessor.putProperty(garbled, "TIMER_DELIVER_MS", "soon");
        Check.refused("a time that is no number", 13, () -> send(garbled, 0));
        send(at("near", Check.now() + 1500), 0);
        expectStored(topic, "near");
    }

    public void recall() throws Exception {
        createTopic(1);
        send(message("now"), 0); // The first send is slow, and must not use up the time.
        long due = Check.now() + 6000;
        Message cancel = at("cancel", due);
        MessageAccessor.putProperty(cancel, "TIMER_DEL_UNIQKEY", topic + "+" + send(at("cancelled", due), 0).getMsgId());
        send(cancel, 0);
        if (JAVA5) {
            var recalled = send(at("recalled", due), 0);
            Object handle = recalled.getClass().getMethod("getRecallHandle").invoke(recalled);
            Object id = producer().getClass().getMethod("recallMessage", String.class, String.class).invoke(producer(), topic, handle);
            Check.equal("the id", id, recalled.getMsgId());
        }
        send(at("kept", due + 1000), 0);
        expectStored(topic, "now", "kept");
    }

    private Message at(String body, long time) throws Exception {
        Message message = message(body);
        set(message, "setDeliverTimeMs", "TIMER_DELIVER_MS", time);
        return message;
    }

    /** The 4.9 client lacks the setters, so its applications set the property. */
    private static void set(Message message, String setter, String property, long value) throws Exception {
        if (JAVA5) {
            Message.class.getMethod(setter, long.class).invoke(message, value);
        } else {
            message.putUserProperty(property, "" + value);
        }
    }
}
