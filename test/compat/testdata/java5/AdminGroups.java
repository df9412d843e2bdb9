import java.util.List;

/** mqadmin's commands for groups, their members and their offsets. */
public class AdminGroups extends Scenario {
    public void updateSubGroupAndGetConsumerConfig() throws Exception {
        createTopic(1);
        fill("m", 1, 1);
        Check.contains(Mqadmin.run("updateSubGroup -c %s -g %s -s false -r 5 -q 2 -o true", CLUSTER, group), "success");
        String config = Mqadmin.run("getConsumerConfig -g %s", group);
        Check.row(config, "groupName", "=", group);
        Check.row(config, "consumeEnable", "=", false);
        Check.row(config, "retryMaxTimes", "=", 5);
        Check.row(config, "retryQueueNums", "=", 2);
        Check.row(config, "consumeMessageOrderly", "=", true);
        var consumer = pullConsumer(group);
        Check.refused("a disabled group's pull", 16, () -> consumer.pull(queue(0), "*", 0, 1));
        Mqadmin.run("updateSubGroup -b %s -g %s -s true", BROKER, group);
        Check.equal("pulled once enabled", bodies(consumer.pull(queue(0), "*", 0, 1).getMsgFoundList()), "[m0]");
    }

    public void deleteSubGroup() throws Exception {
        createTopic(1);
        fill("m", 2, 1);
        // The group is made without a consumer, whose last parked pull would create the group again.
        Mqadmin.run("updateSubGroup -c %s -g %s", CLUSTER, group);
        Mqadmin.run("updateTopic -c %s -t %s -r 1 -w 1", CLUSTER, "%RETRY%" + group);
        awaitRoute("%RETRY%" + group);
        ADMIN.updateConsumeOffset(BROKER, group, queue(0), 2);
        expectCommitted(group, 2);
        Check.that(isListed(), "the group is not listed");
        Check.contains(Mqadmin.run("deleteSubGroup -c %s -g %s -r true", CLUSTER, group), "success");
        Check.that(!isListed(), "the group is still listed");
        Check.refused("its retry topic's route", 17, () -> ADMIN.examineTopicRouteInfo("%RETRY%" + group));
        inbox(group).start().expect("m0", "m1");
    }

    public void consumerProgress() throws Exception {
        createTopic(2);
        Inbox inbox = caughtUp(spread("read", 4, 2), 2);
        Check.row(Mqadmin.run("consumerProgress -g %s -s true", group), topic, BROKER_NAME, 1, 2, 2, inbox.consumer.getClientIP(), 0, 0);
        Check.row(Mqadmin.run("consumerProgress"), group, 1, "V5_3_3", "PUSH", "CLUSTERING", "\\d+", 0);
        inbox.consumer.shutdown();
        fill("unread", 5, 2);
        String table = Mqadmin.run("consumerProgress -g %s -t %s", group, topic);
        Check.row(table, topic, BROKER_NAME, 0, 5, 2, 3, "\\d+", "20\\d\\d-\\S+");
        Check.row(table, topic, BROKER_NAME, 1, 4, 2, 2);
        Check.row(table, "Consume Diff Total:", 5);
    }

    public void consumerConnection() throws Exception {
        createTopic(1);
        Inbox inbox = inbox(group);
        inbox.consumer.subscribe(topic, "A || B");
        inbox.start().awaitQueues(topic, 1);
        awaitRoute("%RETRY%" + group);
        String output = Mqadmin.run("consumerConnection -g %s", group);
        Check.row(output, inbox.clientId(), "127.0.0.1:\\d+", "JAVA", "V5_3_3");
        Check.row(output, topic, "A \\|\\| B");
        Check.contains(output, "CONSUME_PASSIVELY", "CLUSTERING", "CONSUME_FROM_FIRST_OFFSET");
        inbox.consumer.shutdown();
        Check.eventually(() -> Check.contains(Mqadmin.attempt("consumerConnection -g %s", group), "CODE: 206"));
    }

    public void consumerStatusAndGetConsumerStatus() throws Exception {
        createTopic(2);
        Inbox inbox = caughtUp(spread("m", 6, 2), 2);
        String all = Mqadmin.run("consumerStatus -g %s", group);
        Check.row(all, 1, inbox.clientId(), "V5_3_3");
        Check.contains(all, "Rebalance OK");
        Check.row(Mqadmin.run("consumerStatus -g %s -i %s", group, inbox.clientId()), topic, BROKER_NAME, 1, 3);
        Check.row(Mqadmin.run("getConsumerStatus -g %s -t %s", group, topic), inbox.clientId(), BROKER_NAME, 1, 3);
    }

    public void producerConnectionAndProducer() throws Exception {
        createTopic(1);
        send(message("m"), 0);
        wire.awaitHeartbeat();
        String id = producer().buildMQClientId();
        Check.row(Mqadmin.run("producerConnection -g p-%s -t %s", topic, topic), "0001", id, "127.0.0.1:\\d+", "JAVA", "V5_3_3");
        Check.row(Mqadmin.run("producer -b %s", BROKER), "producer group \\(p-" + topic + "\\) instance :", "clientId=" + id + ",.*");
        producer().shutdown();
        Check.eventually(() -> Check.contains(Mqadmin.attempt("producerConnection -g p-%s -t %s", topic, topic), "CODE: 1 "));
    }

    public void resetOffsetByTimeWhileOffline() throws Exception {
        createTopic(2);
        var old = fill("old", 2, 2);
        long time = Check.moment();
        var recent = fill("recent", 4, 2);
        caughtUp(sorted(old, recent), 2).consumer.shutdown();
        String table = Mqadmin.run("resetOffsetByTime -g %s -t %s -s %d", group, topic, time);
        Check.row(table, BROKER_NAME, 0, 1);
        Check.row(table, BROKER_NAME, 1, 1);
        expectCommitted(group, 1, 1);
        inbox(group).start().expect(recent);
    }

    @Slow
    public void resetOneQueueWhileLive() throws Exception {
        createTopic(2);
        Inbox inbox = caughtUp(spread("m", 6, 2), 2);
        inbox.deliveries.clear();
        Check.contains(Mqadmin.run("resetOffsetByTime -g %s -t %s -s now -b %s -q 1 -o 1", group, topic, BROKER), "reset consumer offset to 1");
        inbox.expect(sorted(List.of("m3", "m5"), spread("live", 2, 2)));
    }

    public void skipAccumulatedMessage() throws Exception {
        createTopic(1);
        caughtUp(spread("read", 1, 1), 1).consumer.shutdown();
        fill("skipped", 4, 1);
        Check.row(Mqadmin.run("skipAccumulatedMessage -g %s -t %s", group, topic), BROKER_NAME, 0, 5);
        var live = spread("live", 1, 1);
        inbox(group).start().expect(live);
    }

    public void cloneGroupOffset() throws Exception {
        createTopic(2);
        caughtUp(spread("read", 4, 2), 2).consumer.shutdown();
        var unread = spread("unread", 2, 2);
        String clone = group + "-clone";
        Mqadmin.run("updateSubGroup -c %s -g %s", CLUSTER, clone);
        Check.contains(Mqadmin.run("cloneGroupOffset -s %s -d %s -t %s", group, clone, topic), "success");
        expectCommitted(clone, 2, 2);
        inbox(clone).start().expect(unread);
    }

    private boolean isListed() throws Exception {
        return ADMIN.getAllSubscriptionGroup(BROKER, TIMEOUT_MILLIS).getSubscriptionGroupTable().containsKey(group);
    }
}
