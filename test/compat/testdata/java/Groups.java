import java.util.*;
import org.apache.rocketmq.common.UtilAll;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;

public class Groups extends Scenario {
    public void eachGroupGetsEverything() throws Exception {
        createTopic(4);
        Inbox early = inbox(group).start();
        early.awaitQueues(topic, 4);
        var sent = spread("m", 100, 4);
        early.expect(sent);
        inbox(group + "-late").start().expect(sent);
    }

    public void resumesWhereItStopped() throws Exception {
        createTopic(2);
        var before = spread("before", 10, 2);
        Inbox first = inbox(group).start();
        first.expect(before);
        first.consumer.shutdown();
        expectCommitted(group, 5, 5);
        var after = spread("after", 4, 2);
        inbox(group).start().expect(after);
    }

    public void broadcast() throws Exception {
        createTopic(4);
        var members = List.of(inbox(group), inbox(group));
        for (Inbox member : members) {
            member.broadcasting().start().awaitQueues(topic, 4);
        }
        var sent = spread("m", 20, 4);
        for (Inbox member : members) {
            member.expect(sent);
        }
    }

    public void rebalancesAsMembersComeAndGo() throws Exception {
        createTopic(4);
        Inbox first = inbox(group).start();
        first.awaitQueues(topic, 4);
        Inbox second = inbox(group).start();
        first.awaitQueues(topic, 2);
        second.awaitQueues(topic, 2);

        var shared = spread("shared", 40, 4);
        Check.eventually(() -> Check.equal("delivered to either", sorted(first.bodies(), second.bodies()), sorted(shared)));
        Check.equal("the first member's share", first.bodies().size(), 20);

        long notices = wire.count(Wire.MEMBERS_CHANGED);
        var share = first.bodies();
        second.consumer.shutdown();
        // The short interval would rebalance without a notice, but the usual one is 20 s.
        Check.eventually(() -> Check.that(wire.count(Wire.MEMBERS_CHANGED) > notices, "nobody was told that a member left"));
        first.awaitQueues(topic, 4);
        first.expect(sorted(share, spread("alone", 8, 4)));
    }

    /** While a queue still has its first message at hand, a new group starts there, even if it asks for the end. */
    public void newGroupsReadAYoungQueueWhole() throws Exception {
        createTopic(1);
        var sent = fill("m", 3, 1);
        for (var from : List.of(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET, ConsumeFromWhere.CONSUME_FROM_LAST_OFFSET)) {
            Inbox inbox = inbox(group + from.ordinal());
            inbox.consumer.setConsumeFromWhere(from);
            inbox.start().expect(sent);
        }
    }

    /** A broadcast member keeps its own offsets, so its setting always decides. */
    public void broadcastStartsFromFirstLastOrATime() throws Exception {
        createTopic(1);
        var old = fill("old", 2, 1);
        Thread.sleep(1000); // the setting is in whole seconds
        String time = UtilAll.timeMillisToHumanString3(Check.now());
        var recent = fill("recent", 2, 1);
        var inboxes = new ArrayList<Inbox>();
        for (var from : List.of(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET, ConsumeFromWhere.CONSUME_FROM_TIMESTAMP, ConsumeFromWhere.CONSUME_FROM_LAST_OFFSET)) {
            Inbox inbox = inbox(group + from.ordinal());
            inbox.consumer.setConsumeFromWhere(from);
            inbox.consumer.setConsumeTimestamp(time);
            inboxes.add(inbox.broadcasting().start());
            inbox.awaitQueues(topic, 1);
        }
        var live = spread("live", 2, 1);
        inboxes.get(0).expect(sorted(old, recent, live));
        inboxes.get(1).expect(sorted(recent, live));
        inboxes.get(2).expect(live);
    }

    @Slow
    public void resetWhileLive() throws Exception {
        createTopic(2);
        var old = fill("old", 4, 2);
        long time = Check.moment();
        var recent = fill("recent", 6, 2);
        Inbox inbox = caughtUp(sorted(old, recent), 2);
        inbox.deliveries.clear();

        var targets = ADMIN.resetOffsetByTimestamp(topic, group, time, true);
        Check.equal("the new offsets", new TreeMap<>(targets).values(), "[2, 2]");
        inbox.commit(); // a commit of the old position must not undo it
        inbox.expect(sorted(recent, spread("live", 2, 2)));
    }
}
