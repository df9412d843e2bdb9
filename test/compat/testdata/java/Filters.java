import java.util.*;
import java.util.concurrent.Callable;
import org.apache.rocketmq.client.consumer.*;
import org.apache.rocketmq.common.message.Message;

public class Filters extends Scenario {
    public void tags() throws Exception {
        createTopic(1);
        // "Aa" and "BB" have one hash.
        for (String tag : List.of("Aa", "BB", "已付", "other")) {
            send(message(tag, tag, ""), 0);
        }
        send(message("untagged"), 0);
        Inbox inbox = inbox(group);
        inbox.consumer.subscribe(topic, "Aa || 已付 || last");
        inbox.start().expect("Aa", "已付");
        send(message("skipped", "other", ""), 0);
        send(message("last", "last", ""), 0);
        inbox.expect("Aa", "已付", "last");
        inbox.consumer.shutdown();
        expectCommitted(group, 7);
    }

    public void sqlInAPushConsumer() throws Exception {
        createTopic(1);
        order("small", "A", "amount", "5");
        order("large", "A", "amount", "500");
        order("other tag", "B", "amount", "500");
        Inbox inbox = inbox(group);
        inbox.consumer.subscribe(topic, MessageSelector.bySql("TAGS = 'A' AND amount > 100"));
        inbox.start().expect("large");
        order("small, while parked", "A", "amount", "6");
        order("large, while parked", "A", "amount", "600");
        inbox.expect("large", "large, while parked");
    }

    public void sqlOperators() throws Exception {
        createTopic(1);
        order("a", "A", "n", "1", "city", "Bern", "paid", "true", "price", "1.5");
        order("b", "B", "n", "5", "city", "it's", "paid", "false", "price", "20");
        order("c", "C", "n", "10", "city", "Basel");
        order("d", "D", "n", "text");
        expectStored(topic, "a", "b", "c", "d");
        var cases = new LinkedHashMap<String, String>();
        cases.put("n = 5", "b");
        cases.put("n >= 5 AND n < 10", "b");
        cases.put("n between 1 and 5", "ab");
        cases.put("n NOT BETWEEN 2 AND 9", "ac");
        cases.put("price > 1.2", "ab");
        cases.put("price > 1", "b"); // 1.5 is no integer
        cases.put("city = 'it''s'", "b");
        cases.put("city <> 'Bern'", "bc");
        cases.put("city IN ('Bern', 'Basel')", "ac");
        cases.put("city NOT IN ('Bern')", "bc");
        cases.put("city IS NULL", "d");
        cases.put("paid IS NOT NULL", "ab");
        cases.put("paid = TRUE", "a");
        cases.put("NOT (paid = TRUE)", "b");
        cases.put("TAGS = 'D' OR TAGS = 'A' AND n = 5", "d");
        cases.put("(TAGS = 'C' OR TAGS = 'A') AND n > 1", "c");
        cases.put("absent = 'x'", "");
        cases.put("city STARTSWITH 'B'", "ac");
        cases.put("city CONTAINS 'as' OR city ENDSWITH 'rn'", "ac");
        var consumer = sqlConsumer(group);
        for (String expression : cases.keySet()) {
            var found = consumer.pull(queue(0), MessageSelector.bySql(expression), 0, 32).getMsgFoundList();
            Check.equal(expression, found == null ? "" : String.join("", bodies(found)), cases.get(expression));
        }
    }

    public void badSqlIsRefused() throws Exception {
        createTopic(1);
        for (String expression : List.of("n >", "(n = 1", "n = NULL", "city > 'a'", "n BETWEEN 5 AND 1")) {
            Inbox inbox = inbox(group);
            inbox.consumer.subscribe(topic, MessageSelector.bySql(expression));
            Check.refused("a push consumer with " + expression, 23, inbox::start);
            inbox.consumer.shutdown();
        }
        fill("m", 1, 1);
        var consumer = sqlConsumer(group + "-pull");
        Callable<PullResult> pull = () -> consumer.pull(queue(0), MessageSelector.bySql("n >"), 0, 32);
        if (APACHE) { // it takes a pull's bad expression for no filter
            Check.equal("pulled", bodies(pull.call().getMsgFoundList()), "[m0]");
            return;
        }
        Check.refused("a pull", 23, pull::call);
    }

    /** A client filters by SQL only once a heartbeat has told it the broker's version. */
    private DefaultMQPullConsumer sqlConsumer(String group) throws Exception {
        var consumer = pullConsumer(group);
        Check.eventually(() -> consumer.pull(queue(0), MessageSelector.bySql("n = 1"), 0, 1));
        return consumer;
    }

    private void order(String body, String tag, String... properties) throws Exception {
        Message message = message(body, tag, "");
        for (int i = 0; i < properties.length; i += 2) {
            message.putUserProperty(properties[i], properties[i + 1]);
        }
        send(message, 0);
    }
}
