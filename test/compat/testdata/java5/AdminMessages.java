import java.util.List;
import java.util.regex.Pattern;
import org.apache.rocketmq.client.producer.SendResult;

/** mqadmin's commands for messages. */
public class AdminMessages extends Scenario {
    public void queryMsgByKey() throws Exception {
        createTopic(2);
        SendResult first = send(message("a", "", "shared own"), 0);
        long time = Check.moment();
        SendResult second = send(message("b", "", "shared"), 1);
        expectStored(topic, "a", "b");
        Check.eventually(() -> {
            String table = Mqadmin.run("queryMsgByKey -t %s -k shared", topic);
            Check.row(table, first.getMsgId(), 0, 0);
            Check.row(table, second.getMsgId(), 1, 0);
        });
        String own = Mqadmin.run("queryMsgByKey -t %s -k own", topic);
        Check.row(own, first.getMsgId(), 0, 0);
        Check.lacks(own, second.getMsgId());
        // Apache's index keeps whole seconds.
        Check.contains(Mqadmin.attempt("queryMsgByKey -t %s -k shared -e %d", topic, time - 5000), "no message");
        Check.contains(Mqadmin.attempt("queryMsgByKey -t %s -k absent", topic), "no message");
    }

    public void queryMsgById() throws Exception {
        SendResult sent = storeTwo();
        caughtUp(List.of("first", "wanted"), 1);
        String output = Mqadmin.run("queryMsgById -t %s -i %s", topic, sent.getOffsetMsgId());
        expectShown(output);
        Check.contains(output, "consumerGroup=" + group + ", trackType=CONSUMED,");
    }

    public void queryMsgByUniqueKey() throws Exception {
        SendResult sent = storeTwo();
        Check.eventually(() -> expectShown(Mqadmin.run("queryMsgByUniqueKey -t %s -i %s", topic, sent.getMsgId())));
    }

    public void queryMsgByOffset() throws Exception {
        storeTwo();
        expectShown(Mqadmin.run("queryMsgByOffset -t %s -b %s -i 0 -o 1", topic, BROKER_NAME));
    }

    public void redeliverToOneClient() throws Exception {
        SendResult sent = storeTwo();
        Inbox inbox = caughtUp(List.of("first", "wanted"), 1);
        Check.contains(Mqadmin.run("queryMsgById -t %s -i %s -g %s -d %s", topic, sent.getOffsetMsgId(), group, inbox.clientId()), "CR_SUCCESS");
        Check.contains(Mqadmin.run("queryMsgByUniqueKey -t %s -i %s -g %s -d %s", topic, sent.getMsgId(), group, inbox.clientId()), "CR_SUCCESS");
        inbox.expect("first", "wanted", "wanted", "wanted");
    }

    public void sendMessage() throws Exception {
        createTopic(2);
        String output = Mqadmin.run("sendMessage -t %s -p hello -c tag -k key -b %s -i 1", topic, BROKER_NAME);
        var got = expectStored(topic, "hello").get(0);
        Check.row(output, BROKER_NAME, 1, "SEND_OK", got.getMsgId());
        Check.equal("tag, key and queue", List.of(got.getTags(), got.getKeys(), got.getQueueId()), "[tag, key, 1]");
    }

    public void printMsgAndConsumeMessage() throws Exception {
        createTopic(1);
        send(message("a", "A", ""), 0);
        long time = Check.moment();
        send(message("b", "B", ""), 0);
        send(message("c", "A", ""), 0);
        expectStored(topic, "a", "b", "c");
        Check.equal("printMsg", printed(Mqadmin.run("printMsg -t %s", topic)), "[a, b, c]");
        Check.equal("printMsg by tag", printed(Mqadmin.run("printMsg -t %s -s A", topic)), "[a, c]");
        Check.equal("printMsg from a time", printed(Mqadmin.run("printMsg -t %s -b %d", topic, time)), "[b, c]");
        Check.equal("consumeMessage", printed(Mqadmin.run("consumeMessage -t %s", topic)), "[a, b, c]");
        Check.equal("consumeMessage at an offset", printed(Mqadmin.run("consumeMessage -t %s -b %s -i 0 -o 1 -c 1", topic, BROKER_NAME)), "[b]");
    }

    /** Stores two messages, and returns the result of the send that expectShown looks for. */
    private SendResult storeTwo() throws Exception {
        createTopic(1);
        send(message("first"), 0);
        SendResult sent = send(message("wanted", "tag", "key"), 0);
        expectStored(topic, "first", "wanted");
        return sent;
    }

    private void expectShown(String output) throws Exception {
        Check.equal("the body", Mqadmin.takeBody(output), "wanted");
        Check.row(output, "Topic:", topic);
        Check.row(output, "Tags:", "\\[tag]");
        Check.row(output, "Keys:", "\\[key]");
        Check.row(output, "Queue Offset:", 1);
        Check.row(output, "Store Host:", BROKER);
    }

    private static List<String> printed(String output) {
        return Pattern.compile("BODY: (\\S+)").matcher(output).results().map(match -> match.group(1)).toList();
    }
}
