import java.net.URI;
import java.util.*;
import org.apache.rocketmq.client.consumer.store.ReadOffsetType;
import org.apache.rocketmq.common.UtilAll;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;

/** Scenarios that inject a fault into the broker, or that Apache's broker fails. They run one at a time. */
public class Disturbances extends Scenario {
    private static void operate(String action) throws Exception {
        URI.create(System.getProperty("operator") + "/" + action).toURL().openStream().close();
    }

    private void sendOnceItIsUp(String body) throws Exception {
        Check.eventually(() -> ADMIN.maxOffset(queue(0)));
        Check.eventually(() -> send(message(body), 0));
    }

    private static void expectAtLeast(Inbox inbox, List<String> bodies) throws Exception {
        Check.eventually(() -> Check.that(inbox.bodies().containsAll(bodies), "delivered only " + inbox.bodies()));
    }

    public void aSendToAFrozenDiskFails() throws Exception {
        createTopic(1);
        send(message("before"), 0);
        operate("freeze");
        try {
            Check.refused("a send that is not durable", 14, () -> producer().send(message("frozen"), queue(0)));
        } finally {
            operate("thaw");
        }
    }

    public void aSendWithoutItsSlaveFails() throws Exception {
        createTopic(1);
        send(message("before"), 0);
        operate("sync-master");
        try {
            Check.eventually(() -> Check.refused("a send with one replica", 14, () -> producer().send(message("alone"), queue(0))));
        } finally {
            operate("kill");
        }
        sendOnceItIsUp("after");
    }

    public void aTopicThatIsMadeAgainIsReadFromItsStart() throws Exception {
        createTopic(1);
        Inbox inbox = caughtUp(fill("old", 20, 1), 1);
        inbox.consumer.suspend();
        ADMIN.deleteTopicInBroker(Set.of(BROKER), topic);
        createTopic(1);
        var sent = spread("new", 25, 1);
        inbox.consumer.resume();
        expectAtLeast(inbox, sent);
    }

    public void aRestoredStoreIsReadFromWhereItDiverged() throws Exception {
        createTopic(1);
        Inbox inbox = caughtUp(fill("kept", 2, 1), 1);
        operate("backup");
        expectAtLeast(inbox, spread("lost", 5, 1));
        inbox.consumer.suspend();
        operate("restore");
        sendOnceItIsUp("first");
        var sent = spread("new", 9, 1);
        inbox.consumer.resume();
        expectAtLeast(inbox, sorted(sent, List.of("first")));
    }

    public void eachMemberHasItsOwnFilter() throws Exception {
        createTopic(2);
        var members = Map.of("A", inbox(group), "B", inbox(group));
        for (var member : members.entrySet()) {
            member.getValue().consumer.subscribe(topic, member.getKey());
            member.getValue().start();
        }
        for (Inbox member : members.values()) {
            member.awaitQueues(topic, 1);
        }
        // A pull that is newer than its heartbeat is served unfiltered, so the first round shows nothing.
        for (int round = 1; round <= 3; round++) {
            Thread.sleep(2500);
            for (String tag : members.keySet()) {
                send(message(tag, tag, ""), 0);
                send(message(tag, tag, ""), 1);
            }
            for (var member : members.entrySet()) {
                member.getValue().expect(Collections.nCopies(round, member.getKey()));
            }
        }
    }

    public void aNewGroupStartsAtItsTime() throws Exception {
        createTopic(1);
        send(message("before"), 0);
        Thread.sleep(2100); // the client's start time is in whole seconds
        Inbox inbox = inbox(group);
        inbox.consumer.setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_TIMESTAMP);
        inbox.consumer.setConsumeTimestamp(UtilAll.timeMillisToHumanString3(Check.now()));
        send(message("after"), 0);
        expectAtLeast(inbox.start(), List.of("after"));
        inbox.expect("after");
    }

    public void aLockAndAResetOutlastAKill() throws Exception {
        createTopic(1);
        var sent = fill("m", 3, 1);
        Inbox holder = inbox(group).startOrderly(message -> true);
        holder.expect(sent);
        holder.consumer.suspend();
        ADMIN.resetOffsetByTimestamp(topic, group, 0, true);
        operate("kill");
        Check.eventually(() -> ADMIN.maxOffset(queue(0)));
        var rival = inbox(group);
        rival.consumer.unsubscribe(topic);
        rival.startOrderly(message -> true);
        Check.that(!rival.consumer.getDefaultMQPushConsumerImpl().getRebalanceImpl().lock(queue(0)), "another member got the lock");
        rival.consumer.shutdown();
        holder.commit();
        holder.consumer.resume();
        holder.expect(sorted(sent, sent));
    }

    public void aRefusedConnectionIsNotTakenForNoOffset() throws Exception {
        createTopic(1);
        vip = true; // so that the query needs a connection of its own
        var consumer = pullConsumer(group);
        consumer.fetchSubscribeMessageQueues(topic);
        operate("use-all-connections");
        try {
            Check.equal("the offset, where -1 is none and -2 unknown", consumer.getDefaultMQPullConsumerImpl().getOffsetStore().readOffset(queue(0), ReadOffsetType.READ_FROM_STORE), -2);
        } finally {
            operate("free-connections");
        }
    }
}
