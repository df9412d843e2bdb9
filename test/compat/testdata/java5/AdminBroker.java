import com.alibaba.fastjson.JSON;
import java.nio.file.*;
import java.util.List;

/** mqadmin's commands for a whole broker. */
public class AdminBroker extends Scenario {
    private static final String ERROR = ".*CODE: \\d+ +DESC: (?!null)\\S+";

    public void clusterList() throws Exception {
        createTopic(1);
        fill("m", 3, 1);
        String table = Mqadmin.run("clusterList");
        Check.row(table, CLUSTER, BROKER_NAME, 0, BROKER, "V5_\\S+", "\\d+\\.\\d+\\(.*", "true");
        Check.row(Mqadmin.run("clusterList -m"), CLUSTER, BROKER_NAME, "\\d+", "\\d+", "[1-9]\\d*", "[1-9]\\d*");
    }

    public void brokerStatus() throws Exception {
        createTopic(1);
        fill("m", 3, 1);
        String table = Mqadmin.run("brokerStatus -b %s", BROKER);
        Check.row(table, "brokerActive", ":", "true");
        Check.row(table, "commitLogMaxOffset", ":", "[1-9]\\d*");
        Check.row(Mqadmin.run("brokerStatus -c %s", CLUSTER), BROKER, "putMessageTimesTotal", ":", "[1-9]\\d*");
    }

    public void getBrokerConfig() throws Exception {
        String config = Mqadmin.run("getBrokerConfig -c %s", CLUSTER);
        Check.row(config, "brokerName", "=", BROKER_NAME);
        Check.row(config, "brokerClusterName", "=", CLUSTER);
        Check.row(config, "listenPort", "=", BROKER.split(":")[1]);
        Check.row(config, "messageDelayLevel", "=", "1s 2s 3s 4s 5s 6s");
        Check.row(config, "transactionCheckMax", "=", Integer.getInteger("transactionCheckMax"));
    }

    public void updateBrokerConfig() throws Exception {
        String output = Mqadmin.attempt("updateBrokerConfig -b %s -k fileReservedTime -v 1234", BROKER);
        String config = Mqadmin.run("getBrokerConfig -b %s", BROKER);
        if (APACHE) {
            Check.contains(output, "update broker config success");
            Check.row(config, "fileReservedTime", "=", 1234);
            return;
        }
        Check.row(output, ERROR);
        Check.lacks(config, "=  1234\n");
    }

    public void exportMetadata() throws Exception {
        createTopic(3);
        Mqadmin.run("updateSubGroup -c %s -g %s -r 5", CLUSTER, group);
        Check.contains(Mqadmin.run("exportMetadata -c %s -f %s", CLUSTER, topic), "success");
        var metadata = JSON.parseObject(Files.readString(Path.of(topic, "metadata.json")));
        var topics = metadata.getJSONObject("topicConfigTable");
        Check.equal("the topic's queues", topics.getJSONObject(topic).get("writeQueueNums"), 3);
        Check.that(!topics.containsKey("TBW102"), "a system topic was exported");
        Check.equal("the group's retries", metadata.getJSONObject("subscriptionGroupTable").getJSONObject(group).get("retryMaxTimes"), 5);
    }

    @Alone
    public void wipeAndAddWritePerm() throws Exception {
        createTopic(1);
        // Apache's broker undoes a wipe when it next registers a change, so each is tried until it shows.
        for (var step : List.of(List.of("wipe", 4), List.of("add", 6))) {
            Check.eventually(() -> {
                Check.row(Mqadmin.run("%sWritePerm -b %s", step.get(0), BROKER_NAME), step.get(0), "write perm .* OK,", "[1-9]\\d*");
                Check.equal("the route's permission", ADMIN.examineTopicRouteInfo(topic).getQueueDatas().get(0).getPerm(), step.get(1));
            });
        }
        Check.equal("the next send's offset", send(message("m"), 0).getQueueOffset(), 0);
    }

    /** The dashboard's pages for access control, which neither broker has turned on. */
    public void usersAndRulesAreRefused() throws Exception {
        for (String command : List.of("listUser", "listAcl")) {
            Check.row(Mqadmin.attempt("%s -b %s", command, BROKER), ERROR);
        }
    }
}
