import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.producer.DefaultMQProducer;

public class Namespaces extends Scenario {
    /** A namespace is a prefix that the client puts before topics and groups, and takes off again. */
    public void sendAndRetry() throws Exception {
        String plain = topic;
        topic = "ns%" + plain;
        createTopic(1);
        topic = plain;
        var producer = new DefaultMQProducer("p-" + topic, wire);
        producer.setNamespace("ns");
        start(producer).send(message("m"));
        Inbox inbox = inbox(group);
        inbox.consumer.unsubscribe(topic);
        inbox.consumer.setNamespace("ns");
        inbox.consumer.subscribe(topic, "*");
        inbox.start((messages, context) -> messages.get(0).getReconsumeTimes() == 0
            ? ConsumeConcurrentlyStatus.RECONSUME_LATER : ConsumeConcurrentlyStatus.CONSUME_SUCCESS).expect("m", "m");
        Check.equal("the retry's topic", inbox.of("m").get(1).message().getTopic(), topic);
        expectStored("%RETRY%ns%" + group, "m");
    }
}
