import java.util.*;
import org.apache.rocketmq.common.message.*;

public class Delays extends Scenario {
    public void levelsAreNeverEarly() throws Exception {
        createTopic(2);
        Inbox inbox = inbox(group).start();
        inbox.awaitQueues(topic, 2);
        var ids = new HashMap<Integer, String>();
        for (int level : List.of(99, 3, 1, 0)) {
            Message message = message("level " + level, "tag", "key");
            message.setDelayTimeLevel(level);
            ids.put(level, send(message, 1).getMsgId());
        }
        inbox.expect("level 0", "level 1", "level 3", "level 99");
        for (int level : ids.keySet()) {
            var delivery = inbox.of("level " + level).get(0);
            MessageExt got = delivery.message();
            // A level beyond the last one counts as the last.
            Check.between("the wait at level " + level, delivery.at() - got.getBornTimestamp(), Math.min(level, 6) * 1000, Check.DEADLINE_MILLIS);
            Check.equal("level " + level, List.of(got.getTopic(), got.getQueueId(), got.getTags(), got.getKeys(), got.getMsgId()),
                List.of(topic, 1, "tag", "key", ids.get(level)));
        }
    }

    public void oneLevelKeepsItsOrderAndItsTags() throws Exception {
        createTopic(1);
        for (String body : numbered("m", 20)) {
            Message message = message(body, body, "");
            message.setDelayTimeLevel(2);
            send(message, 0);
        }
        expectStored(topic, numbered("m", 20).toArray(String[]::new));
        Check.equal("pulled by tag", bodies(pullConsumer(group).pull(queue(0), "m7", 0, 32).getMsgFoundList()), "[m7]");
    }
}
