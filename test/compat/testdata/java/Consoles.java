import java.util.*;
import java.util.function.ToLongFunction;
import org.apache.rocketmq.common.MQVersion;
import org.apache.rocketmq.tools.admin.DefaultMQAdminExt;

/** The calls that rocketmq-dashboard and rocketmq-exporter make. The dashboard makes them on the VIP port. */
public class Consoles extends Scenario {
    private static final String NUMBER = "-?\\d+(\\.\\d+)?([eE]-?\\d+)?", SIZE = "\\d+(\\.\\d+)? (B|[KMGTPE]iB)";

    /** The exporter drops all of a broker's runtime metrics if one of these is missing or malformed. */
    private static final Map<String, String> RUNTIME_FORMS = Map.of(
        """
        msgPutTotalYesterdayMorning msgPutTotalTodayMorning msgPutTotalTodayNow
        msgGetTotalYesterdayMorning msgGetTotalTodayMorning msgGetTotalTodayNow
        sendThreadPoolQueueSize sendThreadPoolQueueCapacity sendThreadPoolQueueHeadWaitTimeMills
        pullThreadPoolQueueSize pullThreadPoolQueueCapacity pullThreadPoolQueueHeadWaitTimeMills
        queryThreadPoolQueueSize queryThreadPoolQueueCapacity queryThreadPoolQueueHeadWaitTimeMills
        commitLogMinOffset commitLogMaxOffset putMessageEntireTimeMax getMessageEntireTimeMax
        putMessageTimesTotal putMessageSizeTotal bootTimestamp brokerVersion dispatchMaxBuffer dispatchBehindBytes
        pageCacheLockTimeMills earliestMessageTimeStamp startAcceptSendRequestTimeStamp remainTransientStoreBufferNumbs
        """, "-?\\d{1,19}",
        "commitLogDiskRatio consumeQueueDiskRatio putMessageAverageSize", NUMBER,
        "putTps getFoundTps getMissTps getTotalTps getTransferredTps", NUMBER + "( " + NUMBER + "){0,2} *",
        "remainHowManyDataToFlush", SIZE,
        "commitLogDirCapacity", "Total : " + SIZE + ", Free : " + SIZE + "\\.",
        "putMessageDistributeTime", "null|(\\[[^ :]+\\]:\\d+ ?)+");

    public void runtimeTableParses() throws Exception {
        var admin = console();
        // Apache has no rates until it has taken a sample.
        Check.eventually(() -> {
            var table = admin.fetchBrokerRuntimeStats(BROKER).getTable();
            RUNTIME_FORMS.forEach((keys, form) -> {
                for (String key : keys.split("\\s+")) {
                    Check.that(table.containsKey(key) && table.get(key).matches(form), key + " is \"" + table.get(key) + "\", want " + form);
                }
            });
            table.forEach((key, value) -> Check.that(!key.startsWith("scheduleMessageOffset") || value.matches("\\d+,\\d+"), key + " is " + value));
        });
    }

    @Alone
    public void runtimeFiguresAreReal() throws Exception {
        createTopic(1);
        var before = ADMIN.fetchBrokerRuntimeStats(BROKER).getTable();
        spread("x".repeat(1000), 100, 1);
        Check.eventually(() -> Check.equal("messages", stored(topic).size(), 100));
        var after = ADMIN.fetchBrokerRuntimeStats(BROKER).getTable();
        ToLongFunction<String> value = key -> Long.parseLong(after.get(key)), growth = key -> value.applyAsLong(key) - Long.parseLong(before.get(key));
        // Above what this scenario did, there is room for what earlier ones left to happen later.
        Check.between("msgPutTotalTodayNow's growth", growth.applyAsLong("msgPutTotalTodayNow"), 100, 150);
        Check.between("putMessageTimesTotal's growth", growth.applyAsLong("putMessageTimesTotal"), 100, 150);
        Check.between("msgGetTotalTodayNow's growth", growth.applyAsLong("msgGetTotalTodayNow"), 100, 1000);
        Check.between("putMessageSizeTotal's growth", growth.applyAsLong("putMessageSizeTotal"), 100_000, 200_000);
        Check.between("commitLogMaxOffset's growth", growth.applyAsLong("commitLogMaxOffset"), 100_000, 32 << 20);
        Check.between("bootTimestamp", value.applyAsLong("bootTimestamp"), Check.now() - 3_600_000, Check.now());
        Check.between("earliestMessageTimeStamp", value.applyAsLong("earliestMessageTimeStamp"),
            value.applyAsLong("bootTimestamp"), stored(topic).get(0).getStoreTimestamp());
        Check.between("commitLogDiskRatio", Double.parseDouble(after.get("commitLogDiskRatio")), 1e-9, 1);
        Check.eventually(() -> Check.between("putTps",
            Double.parseDouble(ADMIN.fetchBrokerRuntimeStats(BROKER).getTable().get("putTps").split(" ")[0]), 1, 1000));
    }

    public void clusterAndSystemTopics() throws Exception {
        createTopic(1);
        var admin = console();
        var cluster = admin.examineBrokerClusterInfo();
        Check.equal("clusters", cluster.getClusterAddrTable(), Map.of(CLUSTER, List.of(BROKER_NAME)));
        Check.equal("addresses", cluster.getBrokerAddrTable().get(BROKER_NAME).getBrokerAddrs(), Map.of(0, BROKER));
        Check.that(admin.fetchAllTopicList().getTopicList().contains(topic), "the topic is not listed");
        var system = producer().getDefaultMQProducerImpl().getmQClientFactory().getMQClientAPIImpl().getSystemTopicList(TIMEOUT_MILLIS).getTopicList();
        Check.that(system.containsAll(List.of(CLUSTER, BROKER_NAME, "TBW102")) && !system.contains(topic), "the system topics are " + system);
        Check.equal("the topic's queues", admin.examineTopicConfig(BROKER, topic).getReadQueueNums(), 1);
    }

    public void lagAndClients() throws Exception {
        createTopic(2);
        Inbox inbox = caughtUp(fill("m", 4, 2), 2);
        var admin = console();
        // Apache 5.3.3 lists a live group's topic as a group too.
        Check.equal("the topic's groups", new TreeSet<>(admin.queryTopicConsumeByWho(topic).getGroupList()), APACHE ? List.of(topic, group) : List.of(group));
        var members = admin.examineConsumerConnectionInfo(group);
        Check.equal("members", members.getConnectionSet().stream().map(c -> c.getClientId() + " " + c.getVersion()).toList(),
            List.of(inbox.clientId() + " " + MQVersion.CURRENT_VERSION));
        Check.equal("the consumer's own offset",
            admin.getConsumerRunningInfo(group, inbox.clientId(), false).getMqTable().get(queue(1)).getCommitOffset(), 2);
        Check.eventually(() -> {
            var seen = admin.getAllProducerInfo(BROKER).getData().get("p-" + topic).get(0);
            Check.equal("the producer", List.of(seen.getClientId(), seen.getLanguage(), seen.getVersion()),
                List.of(producer().buildMQClientId(), "JAVA", MQVersion.CURRENT_VERSION));
            Check.between("its last heartbeat", seen.getLastUpdateTimestamp(), Check.now() - Check.DEADLINE_MILLIS, Check.now());
        });

        inbox.consumer.shutdown();
        fill("unread", 3, 1);
        var stored = stored(topic);
        var end = admin.examineTopicStats(topic).getOffsetTable().get(queue(0));
        Check.equal("the queue", List.of(end.getMinOffset(), end.getMaxOffset(), end.getLastUpdateTimestamp()), List.of(0, 5, stored.get(4).getStoreTimestamp()));
        var progress = admin.examineConsumeStats(group, topic);
        var position = progress.getOffsetTable().get(queue(0));
        Check.equal("the group", List.of(progress.computeTotalDiff(), position.getBrokerOffset(), position.getConsumerOffset(), position.getLastTimestamp()),
            List.of(3, 5, 2, stored.get(1).getStoreTimestamp()));
        Check.equal("the oldest unread message", bodies(pullConsumer("TOOLS_CONSUMER").pull(queue(0), "*", 2, 1).getMsgFoundList()), "[unread0]");
        Check.eventually(() -> Check.refused("an offline group's members", 206, () -> admin.examineConsumerConnectionInfo(group)));
    }

    @Slow
    public void rates() throws Exception {
        createTopic(1);
        spread("x".repeat(1000), 10, 1);
        var consumer = pullConsumer(group);
        Check.eventually(() -> Check.equal("the queue's end", consumer.maxOffset(queue(0)), 10));
        var pulled = consumer.pull(queue(0), "*", 0, 4).getMsgFoundList();
        consumer.sendMessageBack(pulled.get(0), 1, BROKER_NAME);
        var admin = console();
        String both = topic + "@" + group;
        expectMinute(admin, "TOPIC_PUT_NUMS", topic, 10, 10);
        expectMinute(admin, "TOPIC_PUT_SIZE", topic, 10_000, 15_000);
        expectMinute(admin, "GROUP_GET_NUMS", both, 4, 4);
        expectMinute(admin, "GROUP_GET_SIZE", both, 4000, 6000);
        expectMinute(admin, "SNDBCK_PUT_NUMS", both, 1, 1);
        expectMinute(admin, "BROKER_PUT_NUMS", CLUSTER, 10, 1e6);
        expectMinute(admin, "BROKER_GET_NUMS", CLUSTER, 4, 1e6);
        Check.refused("the rate of an unknown topic", 1, () -> admin.viewBrokerStatsData(BROKER, "TOPIC_PUT_NUMS", "absent"));
    }

    private static void expectMinute(DefaultMQAdminExt admin, String name, String key, double least, double most) throws Exception {
        Check.eventually(() -> {
            var minute = admin.viewBrokerStatsData(BROKER, name, key).getStatsMinute();
            Check.between(name + "'s sum", minute.getSum(), least, most);
            Check.between(name + "'s rate", minute.getTps(), minute.getSum() / 90.0, minute.getSum());
        });
    }

    private DefaultMQAdminExt console() throws Exception {
        var admin = new DefaultMQAdminExt(Wire.signer("root"), TIMEOUT_MILLIS);
        manage(admin, admin::shutdown).setVipChannelEnabled(true);
        admin.start();
        return admin;
    }
}
