import org.apache.rocketmq.common.message.MessageClientExt;

/** The everyday commands of mqadmin 4.9, whose options and tables differ from those of 5.x. */
public class Admin4 extends Scenario {
    public void cluster() throws Exception {
        createTopic(1);
        fill("m", 1, 1);
        // Apache's 5.x lacks the old spelling of getTransferedTps, for which the command prints an exception.
        Check.row(APACHE ? Mqadmin.attempt("clusterList") : Mqadmin.run("clusterList"), CLUSTER, BROKER_NAME, 0, BROKER, "V5_\\S+", "\\d+\\.\\d+\\(.*");
        Check.row(Mqadmin.run("brokerStatus -b %s", BROKER), "commitLogMaxOffset", ":", "[1-9]\\d*");
        Check.row(Mqadmin.run("getBrokerConfig -b %s", BROKER), "brokerName", "=", BROKER_NAME);
    }

    public void topics() throws Exception {
        Check.contains(Mqadmin.run("updateTopic -c %s -t %s -r 2 -w 2", CLUSTER, topic), "success");
        awaitRoute(topic);
        fill("m", 3, 2);
        Check.row(Mqadmin.run("topicList"), topic);
        Check.contains(Mqadmin.run("topicRoute -t %s", topic), BROKER, "\"readQueueNums\":2");
        Check.row(Mqadmin.run("topicStatus -t %s", topic), BROKER_NAME, 0, 0, 2, "20\\d\\d-\\S+");
        Check.contains(Mqadmin.run("updateTopicPerm -c %s -t %s -p 4", CLUSTER, topic), "from 6 to 4");
        Check.contains(Mqadmin.run("deleteTopic -c %s -t %s", CLUSTER, topic), "from NameServer success");
        Check.refused("the route of a deleted topic", 17, () -> ADMIN.examineTopicRouteInfo(topic));
    }

    public void groups() throws Exception {
        createTopic(1);
        Check.contains(Mqadmin.run("updateSubGroup -c %s -g %s -r 5", CLUSTER, group), "success");
        Check.row(Mqadmin.run("getConsumerConfig -g %s", group), "retryMaxTimes", "=", 5);
        Inbox inbox = caughtUp(fill("read", 2, 1), 1);
        awaitRoute("%RETRY%" + group);
        Check.row(Mqadmin.run("consumerConnection -g %s", group), inbox.clientId(), "127.0.0.1:\\d+", "JAVA", "V4_9_8");
        Check.row(Mqadmin.run("consumerStatus -g %s -i %s", group, inbox.clientId()), topic, BROKER_NAME, 0, 2);
        inbox.consumer.shutdown();
        fill("unread", 3, 1);
        Check.row(Mqadmin.run("consumerProgress -g %s", group), topic, BROKER_NAME, 0, 5, 2, 3);
        Check.row(Mqadmin.run("skipAccumulatedMessage -g %s -t %s", group, topic), BROKER_NAME, 0, 5);
        expectCommitted(group, 5);
        Check.row(Mqadmin.run("resetOffsetByTime -g %s -t %s -s 1", group, topic), BROKER_NAME, 0, 0);
        expectCommitted(group, 0);
        Check.contains(Mqadmin.run("deleteSubGroup -b %s -g %s", BROKER, group), "success");
    }

    public void messages() throws Exception {
        createTopic(1);
        Check.row(Mqadmin.run("sendMessage -t %s -p hello -k key -b %s -i 0", topic, BROKER_NAME), BROKER_NAME, 0, "SEND_OK");
        var got = (MessageClientExt) expectStored(topic, "hello").get(0);
        Check.eventually(() -> Check.row(Mqadmin.run("queryMsgByKey -t %s -k key", topic), got.getMsgId(), 0, 0));
        Check.equal("by id", Mqadmin.takeBody(Mqadmin.run("queryMsgById -i %s", got.getOffsetMsgId())), "hello");
        Check.equal("by unique key", Mqadmin.takeBody(Mqadmin.run("queryMsgByUniqueKey -t %s -i %s", topic, got.getMsgId())), "hello");
        Check.equal("by offset", Mqadmin.takeBody(Mqadmin.run("queryMsgByOffset -t %s -b %s -i 0 -o 0", topic, BROKER_NAME)), "hello");
        Check.contains(Mqadmin.run("printMsg -t %s", topic), "BODY: hello");
    }
}
