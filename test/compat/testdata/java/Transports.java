import java.util.List;
import org.apache.rocketmq.remoting.protocol.SerializeType;
import org.apache.rocketmq.tools.admin.DefaultMQAdminExt;

public class Transports extends Scenario {
    public void vipPort() throws Exception {
        vip = true;
        useEachKindOfRequest();
        Check.that(wire.saw(Wire.vipAddress(BROKER), Wire.SEND) && wire.saw(BROKER, Wire.PULL), "the clients did not use both ports");
    }

    public void binaryHeaders() throws Exception {
        wire.encoding = SerializeType.ROCKETMQ;
        useEachKindOfRequest();
    }

    /** Covers sends, locks, pulls, commits, a dead letter, and requests that the broker relays. */
    private void useEachKindOfRequest() throws Exception {
        createTopic(1);
        send(message("单", "已付", "key"), 0);
        producer().send(List.of(message("batch"), message("poison")));
        Inbox inbox = inbox(group);
        inbox.consumer.setMaxReconsumeTimes(0);
        inbox.startOrderly(m -> !body(m).equals("poison")).expect("单", "batch", "poison");
        Check.equal("the tag", inbox.of("单").get(0).message().getTags(), "已付");
        expectStored("%DLQ%" + group, "poison");
        if (!PROXY.isEmpty()) {
            return; // the proxy passes on no admin requests
        }

        wire.signer = Wire.signer("root");
        var admin = new DefaultMQAdminExt(wire, TIMEOUT_MILLIS);
        manage(admin, admin::shutdown).start();
        Check.equal("the queue's end", admin.examineTopicStats(topic).getOffsetTable().get(queue(0)).getMaxOffset(), 3);
        Check.equal("found by key", bodies(admin.queryMessage(topic, "key", 8, 0, Long.MAX_VALUE).getMessageList()), "[单]");
        Check.that(admin.getConsumerRunningInfo(group, inbox.clientId(), false).getMqTable().get(queue(0)).isLocked(), "the consumer holds no lock");
        // The commit at a shutdown is one-way, on a connection that the client closes if its unlock takes a second.
        inbox.consumer.getDefaultMQPushConsumerImpl().persistConsumerOffset();
        inbox.consumer.shutdown();
        expectCommitted(group, 3);
    }
}
