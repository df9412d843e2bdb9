import java.util.List;

/** mqadmin's commands for topics. */
public class AdminTopics extends Scenario {
    private static final String TIME = "20\\d\\d-\\S+";

    public void updateTopicAndTopicRoute() throws Exception {
        Check.contains(Mqadmin.run("updateTopic -c %s -t %s -r 3 -w 2 -a +message.type=FIFO", CLUSTER, topic), "success");
        expectRoute(3, 2, 6);
        Check.equal("attributes", ADMIN.examineTopicConfig(BROKER, topic).getAttributes(), "{message.type=FIFO}");
        Check.contains(Mqadmin.run("updateTopic -b %s -t %s -r 5 -w 5", BROKER, topic), "success");
        expectRoute(5, 5, 6);
        Check.contains(Mqadmin.run("topicRoute -t %s", topic), BROKER, "\"readQueueNums\":5");
        Check.equal("the offset in a new queue", send(message("m"), 4).getQueueOffset(), 0);
        Check.contains(Mqadmin.attempt("topicRoute -t absent"), "CODE: 17");
        Check.contains(Mqadmin.attempt("updateTopic -b %s -t SCHEDULE_TOPIC_XXXX", BROKER), "CODE: 29");
    }

    public void updateOrderTopic() throws Exception {
        // It first prints an exception, for the entry that is not there yet.
        Check.contains(Mqadmin.attempt("updateTopic -b %s -t %s -r 2 -w 2 -o true", BROKER, topic), "CODE: 22 ", "success");
        Check.equal("the name server's entry", ADMIN.getKVConfig("ORDER_TOPIC_CONFIG", topic), BROKER_NAME + ":2");
        Check.that(ADMIN.examineTopicConfig(BROKER, topic).isOrder(), "the topic is not marked as ordered");
    }

    public void updateTopicPerm() throws Exception {
        createTopic(1);
        fill("before", 1, 1);
        Check.contains(Mqadmin.run("updateTopicPerm -c %s -t %s -p 4", CLUSTER, topic), "from 6 to 4");
        expectRoute(1, 1, 4);
        if (!APACHE) { // Apache leaves it to the clients, which see the route
            Check.refused("a send to a read-only topic", 16, () -> send(message("refused"), 0));
        }
        expectStored(topic, "before0");
        var consumer = pullConsumer(group);
        consumer.maxOffset(queue(0));
        Check.contains(Mqadmin.run("updateTopicPerm -b %s -t %s -p 2", BROKER, topic), "from 4 to 2");
        Check.refused("a pull from a write-only topic", 16, () -> consumer.pull(queue(0), "*", 0, 1));
    }

    public void topicListAndTopicClusterList() throws Exception {
        createTopic(1);
        caughtUp(spread("m", 1, 1), 1);
        String topics = Mqadmin.run("topicList");
        Check.row(topics, topic);
        Check.row(topics, "%RETRY%" + group);
        Check.row(Mqadmin.run("topicList -c"), CLUSTER, topic, group);
        Check.equal("clusters", Mqadmin.run("topicClusterList -t %s", topic).lines().toList(), List.of(CLUSTER));
    }

    public void topicStatus() throws Exception {
        createTopic(3);
        fill("m", 5, 2);
        for (String cluster : List.of("", " -c " + CLUSTER)) {
            String table = Mqadmin.run("topicStatus -t %s%s", topic, cluster);
            Check.row(table, BROKER_NAME, 0, 0, 3, TIME);
            Check.row(table, BROKER_NAME, 1, 0, 2, TIME);
            Check.row(table, BROKER_NAME, 2, 0, 0, "$");
        }
    }

    public void deleteTopic() throws Exception {
        createTopic(1);
        caughtUp(spread("old", 3, 1), 1).consumer.shutdown();
        Check.contains(Mqadmin.run("deleteTopic -c %s -t %s", CLUSTER, topic), "from cluster [" + CLUSTER + "] success", "from NameServer success");
        Check.refused("the route of a deleted topic", 17, () -> ADMIN.examineTopicRouteInfo(topic));

        // Its messages and its groups' offsets went with it.
        createTopic(1);
        expectCommitted(group, 0);
        Check.equal("the first offset", send(message("new"), 0).getQueueOffset(), 0);
        expectStored(topic, "new");
    }

    @Slow
    public void statsAll() throws Exception {
        createTopic(1);
        caughtUp(spread("read", 4, 1), 1).consumer.shutdown();
        spread("unread", 3, 1);
        Check.eventually(() -> Check.equal("messages in", ADMIN.viewBrokerStatsData(BROKER, "TOPIC_PUT_NUMS", topic).getStatsMinute().getSum(), 7));
        Check.eventually(() -> Check.row(Mqadmin.run("statsAll -t %s", topic), topic, group, 3, "0\\.\\d+", "0\\.\\d+", 7, 4));
    }

    private void expectRoute(int read, int write, int permission) throws Exception {
        Check.eventually(() -> Check.row(Mqadmin.run("topicRoute -l -t %s", topic), CLUSTER, BROKER_NAME, "\\{0=" + BROKER + "}", read, write, permission));
    }
}
