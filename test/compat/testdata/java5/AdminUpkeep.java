import com.alibaba.fastjson.JSON;
import java.nio.file.*;
import org.apache.rocketmq.common.message.Message;
import org.apache.rocketmq.common.message.MessageDecoder;

/** mqadmin's commands for many things at once, for looking inside a broker, and for looking after it. */
public class AdminUpkeep extends Scenario {
    public void updateTopicList() throws Exception {
        Path file = Files.writeString(Path.of(topic + ".json"), """
            [{"topicName":"%s","readQueueNums":3,"writeQueueNums":3,"attributes":{"+message.type":"FIFO"}},{"topicName":"%1$s-2"}]""".formatted(topic));
        Check.contains(Mqadmin.run("updateTopicList -b %s -f %s", BROKER, file), "success");
        var config = ADMIN.examineTopicConfig(BROKER, topic);
        Check.equal("the first topic", config.getWriteQueueNums() + " " + config.getAttributes(), "3 {message.type=FIFO}");
        Check.equal("the second's queues", ADMIN.examineTopicConfig(BROKER, topic + "-2").getReadQueueNums(), 16);
        awaitRoute(topic + "-2");
    }

    public void updateSubGroupList() throws Exception {
        Path file = Files.writeString(Path.of(group + "-groups.json"), """
            [{"groupName":"%s","retryMaxTimes":3},{"groupName":"%1$s-2","consumeEnable":false}]""".formatted(group));
        Check.contains(Mqadmin.run("updateSubGroupList -b %s -f %s", BROKER, file), "success");
        Check.equal("the first group's retries", ADMIN.examineSubscriptionGroupConfig(BROKER, group).getRetryMaxTimes(), 3);
        Check.equal("the second may consume", ADMIN.examineSubscriptionGroupConfig(BROKER, group + "-2").isConsumeEnable(), false);
    }

    public void brokerConsumeStatsAndQueryCq() throws Exception {
        createTopic(1);
        Inbox inbox = caughtUp(fill("m", 2, 1), 1);
        Check.contains(Mqadmin.run("queryCq -t %s -q 0 -i 0 -g %s", topic, group), "Subscription data", "\"subString\":\"*\"");
        inbox.consumer.shutdown();
        long logOffset = MessageDecoder.decodeMessageId(send(message("unread", "a", "k"), 0).getOffsetMsgId()).getOffset();
        expectStored(topic, "m0", "m1", "unread");
        Check.row(Mqadmin.run("brokerConsumeStats -b %s", BROKER), topic, group, BROKER_NAME, 0, 3, 2, 1);
        Check.contains(Mqadmin.run("queryCq -t %s -q 0 -i 2", topic), "max: 3, min: 0", "idx: 2", "physicOffset=" + logOffset + ",", "tagsCode=97,");
        Check.contains(Mqadmin.run("printMsgByQueue -t %s -a %s -i 0 -p true -d true", topic, BROKER_NAME), "BODY: unread");
    }

    public void cleaningUpKeepsTheMessages() throws Exception {
        createTopic(1);
        fill("m", 1, 1);
        for (String command : new String[] {"deleteExpiredCommitLog", "cleanExpiredCQ", "cleanUnusedTopic"}) {
            Check.contains(Mqadmin.run("%s -b %s", command, BROKER), "success");
        }
        expectStored(topic, "m0");
    }

    public void statusAndSettings() throws Exception {
        Check.contains(Mqadmin.run("haStatus -c %s", CLUSTER), "#MasterAddr\t" + BROKER, "#SlaveNum\t0");
        Check.row(Mqadmin.run("getNamesrvConfig"), "listenPort", "=", System.getProperty("rocketmq.namesrv.addr").split(":")[1]);
        Check.contains(Mqadmin.run("getColdDataFlowCtrInfo -b %s", BROKER), "globalColdReadThreshold");
    }

    public void exports() throws Exception {
        Mqadmin.run("exportConfigs -c %s -f %s", CLUSTER, topic);
        var configs = JSON.parseObject(Files.readString(Path.of(topic, "configs.json")));
        Check.equal("the cluster", configs.getJSONObject("brokerConfigs").getJSONObject(BROKER_NAME).get("brokerClusterName"), CLUSTER);
        // Apache has no rates until it has taken a sample.
        Check.eventually(() -> Mqadmin.run("exportMetrics -c %s -f %s", CLUSTER, topic));
        Check.contains(Files.readString(Path.of(topic, "metrics.json")), BROKER_NAME, "commitLogDiskRatio");
    }

    public void valuesAtTheNameServer() throws Exception {
        Mqadmin.run("updateKvConfig -s %s -k k -v v", topic);
        Check.equal("the value", ADMIN.getKVConfig(topic, "k"), "v");
        Mqadmin.run("deleteKvConfig -s %s -k k", topic);
        Check.refused("a deleted value", 22, () -> ADMIN.getKVConfig(topic, "k"));
        Mqadmin.run("updateOrderConf -t %s -m put -v %s:2", topic, BROKER_NAME);
        Check.contains(Mqadmin.run("updateOrderConf -t %s -m get", topic), "orderConf=[" + BROKER_NAME + ":2]");
    }

    public void probes() throws Exception {
        createTopic(2);
        Check.contains(Mqadmin.run("allocateMQ -t %s -i one,two", topic), "\"one\":[{", "\"queueId\":1");
        Check.row(Mqadmin.run("checkMsgSendRT -t %s -a 2", topic), BROKER_NAME, 1, "true");
        Check.contains(Mqadmin.run("sendMsgStatus -b %s -c 1", BROKER_NAME), "SEND_OK");
        Check.row(Mqadmin.until(BROKER_NAME, "clusterRT -a 2"), CLUSTER, BROKER_NAME, "\\S+", 2, 0);
    }

    public void queryMsgTraceById() throws Exception {
        createTopic(1);
        trace = true;
        String id = send(message("traced"), 0).getMsgId();
        Check.eventually(() -> ADMIN.queryMessage("RMQ_SYS_TRACE_TOPIC", id, 1, 0, Long.MAX_VALUE));
        Check.row(Mqadmin.run("queryMsgTraceById -i %s", id), "Pub", "p-" + topic);
    }

    public void aDelayedMessageIsFoundBeforeItIsDue() throws Exception {
        createTopic(1);
        Message message = message("later", "", "order");
        long due = Check.now() + 3_600_000;
        message.setDeliverTimeMs(due);
        String id = send(message, 0).getMsgId(), table = Mqadmin.attempt("queryMsgByKey -t %s -k order", topic);
        if (APACHE) {
            Check.contains(table, "no message");
            return;
        }
        Check.row(table, id, 0, Long.MAX_VALUE);
        Check.contains(Mqadmin.run("queryMsgByUniqueKey -t %s -i %s", topic, id), "PENDING_UNTIL=" + due);
    }

    public void sendsAreTimed() throws Exception {
        if (APACHE) {
            return; // it has no figures in its first minute
        }
        createTopic(1);
        fill("m", 1, 1);
        String table = Mqadmin.run("brokerStatus -b %s", BROKER);
        Check.row(table, "putLatency99", ":", "(?!0\\.00)\\d+\\.\\d\\d");
        Check.row(table, "putMessageDistributeTime", ":", "\\[<=0ms\\]:\\d+", ".*\\[10s~\\]:\\d+");
    }
}
