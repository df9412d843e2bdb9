import static java.nio.charset.StandardCharsets.UTF_8;

import java.lang.annotation.*;
import java.util.*;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.stream.IntStream;
import org.apache.rocketmq.client.ClientConfig;
import org.apache.rocketmq.client.consumer.*;
import org.apache.rocketmq.client.consumer.rebalance.AllocateMessageQueueAveragely;
import org.apache.rocketmq.client.producer.*;
import org.apache.rocketmq.common.*;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.*;
import org.apache.rocketmq.tools.admin.DefaultMQAdminExt;

/**
 * The fixture of every scenario: a topic and a group of its own, and clients that shut down when it ends.
 * Many of the admin API's types moved between the generations, so scenarios leave them to `var`.
 */
abstract class Scenario implements AutoCloseable {
    /** Marks a scenario that changes the whole broker or counts all its traffic, so that no other may run beside it. */
    @Retention(RetentionPolicy.RUNTIME)
    @interface Alone {}

    /** Marks a scenario that waits out a fixed pause of a client or of Apache's broker, so that it starts first. */
    @Retention(RetentionPolicy.RUNTIME)
    @interface Slow {}

    static final boolean APACHE = Boolean.getBoolean("apache");
    static final boolean JAVA5 = MQVersion.getVersionDesc(MQVersion.CURRENT_VERSION).startsWith("V5");
    static final String CLUSTER = "DefaultCluster", BROKER_NAME = "broker-a", BROKER = System.getProperty("broker");
    /** The address of rocketmq-proxy, if producers and consumers go through it. */
    static final String PROXY = System.getProperty("proxy", "");
    static final int TIMEOUT_MILLIS = 20_000;
    private static final AtomicInteger INSTANCES = new AtomicInteger();
    static final DefaultMQAdminExt ADMIN = configure(new DefaultMQAdminExt(Wire.signer("root"), TIMEOUT_MILLIS));

    String topic, group;
    final Wire wire = new Wire();
    /** Whether clients made from now on use the VIP port, and write traces. */
    boolean vip, trace;

    private final Deque<Runnable> shutdowns = new ArrayDeque<>();
    private DefaultMQProducer producer;
    private DefaultMQPullConsumer reader;

    /** Gives a client its own connections, as if it were a process, and short intervals. */
    private static <C extends ClientConfig> C configure(C client) {
        client.setInstanceName((JAVA5 ? "five-" : "four-") + INSTANCES.incrementAndGet());
        client.setPollNameServerInterval(2000);
        client.setHeartbeatBrokerInterval(2000);
        client.setMqClientApiTimeout(TIMEOUT_MILLIS);
        return client;
    }

    /** Configures a client, and shuts it down when the scenario ends. */
    <C extends ClientConfig> C manage(C client, Runnable shutdown) {
        client.setVipChannelEnabled(vip);
        return configure(manageWithDefaults(client, shutdown));
    }

    /** Shuts a client down when the scenario ends, and leaves its options alone. */
    <C extends ClientConfig> C manageWithDefaults(C client, Runnable shutdown) {
        shutdowns.push(shutdown);
        if (!PROXY.isEmpty()) {
            client.setNamesrvAddr(PROXY);
        }
        return client;
    }

    @Override
    public void close() {
        shutdowns.forEach(Runnable::run);
    }

    void createTopic(int queues) throws Exception {
        var config = new TopicConfig(topic, queues, queues, 6);
        if (!PROXY.isEmpty()) { // the proxy enforces a topic's message type; 4.9 lacks the method
            TopicConfig.class.getMethod("setAttributes", Map.class).invoke(config, Map.of("+message.type", "MIXED"));
        }
        ADMIN.createAndUpdateTopicConfig(BROKER, config);
        awaitRoute(topic);
    }

    static void awaitRoute(String topic) throws Exception {
        Check.eventually(() -> ADMIN.examineTopicRouteInfo(topic));
    }

    <P extends DefaultMQProducer> P start(P producer) throws Exception {
        manage(producer, producer::shutdown).setSendMsgTimeout(TIMEOUT_MILLIS);
        producer.setRetryTimesWhenSendFailed(0);
        producer.start();
        return producer;
    }

    DefaultMQProducer producer() throws Exception {
        if (producer == null) {
            producer = start(new DefaultMQProducer("p-" + topic, wire, trace, null));
        }
        return producer;
    }

    /** Returns a push consumer of the whole topic, not yet started. */
    Inbox inbox(String group) throws Exception {
        var consumer = new DefaultMQPushConsumer(group, wire, new AllocateMessageQueueAveragely(), trace, null);
        manage(consumer, consumer::shutdown).setConsumeFromWhere(ConsumeFromWhere.CONSUME_FROM_FIRST_OFFSET);
        consumer.setConsumeThreadMin(1);
        consumer.setAwaitTerminationMillisWhenShutdown(TIMEOUT_MILLIS);
        consumer.subscribe(topic, "*");
        return new Inbox(consumer);
    }

    DefaultMQPullConsumer pullConsumer(String group) throws Exception {
        var consumer = new DefaultMQPullConsumer(group, wire);
        manage(consumer, consumer::shutdown).start();
        return consumer;
    }

    MessageQueue queue(int id) {
        return new MessageQueue(topic, BROKER_NAME, id);
    }

    Message message(String body) {
        return new Message(topic, body.getBytes(UTF_8));
    }

    Message message(String body, String tag, String keys) {
        return new Message(topic, tag, keys, body.getBytes(UTF_8));
    }

    SendResult send(Message message, int queue) throws Exception {
        SendResult result = producer().send(message, queue(queue));
        Check.equal("the send's status", result.getSendStatus(), SendStatus.SEND_OK);
        return result;
    }

    /** Sends "prefix0", "prefix1" and so on, to the first queues in turn, and returns the bodies. */
    List<String> spread(String prefix, int count, int queues) throws Exception {
        List<String> bodies = numbered(prefix, count);
        for (int i = 0; i < count; i++) {
            send(message(bodies.get(i)), i % queues);
        }
        return bodies;
    }

    /** Sends as spread does, and waits until the messages can be pulled: Apache's queues lag behind its responses. */
    List<String> fill(String prefix, int count, int queues) throws Exception {
        List<String> bodies = spread(prefix, count, queues);
        Check.eventually(() -> Check.that(bodies(stored(topic)).containsAll(bodies), "what was sent cannot be pulled"));
        return bodies;
    }

    /** Returns the messages of a topic, queue by queue. */
    List<MessageExt> stored(String topic) throws Exception {
        if (reader == null) {
            reader = pullConsumer("reader-" + this.topic);
        }
        var messages = new ArrayList<MessageExt>();
        for (MessageQueue queue : new TreeSet<>(reader.fetchSubscribeMessageQueues(topic))) {
            PullResult pulled = reader.pull(queue, "*", 0, 32);
            for (; pulled.getPullStatus() == PullStatus.FOUND; pulled = reader.pull(queue, "*", pulled.getNextBeginOffset(), 32)) {
                messages.addAll(pulled.getMsgFoundList());
            }
        }
        return messages;
    }

    /** Waits until a topic holds just these bodies, in this order. */
    List<MessageExt> expectStored(String topic, String... bodies) throws Exception {
        Check.eventually(() -> Check.equal("stored in " + topic, bodies(stored(topic)), List.of(bodies)));
        return stored(topic);
    }

    /** Waits until the broker has these offsets for a group, by queue. */
    void expectCommitted(String group, int... offsets) throws Exception {
        Check.eventually(() -> {
            var table = ADMIN.examineConsumeStats(group, topic).getOffsetTable();
            Check.equal("the offsets of " + group,
                IntStream.range(0, table.size()).mapToObj(id -> table.get(queue(id)).getConsumerOffset()).toList(), Arrays.toString(offsets));
        });
    }

    /** Starts a member of the group, and waits until it has consumed and committed a topic that was filled evenly. */
    Inbox caughtUp(List<String> bodies, int queues) throws Exception {
        Inbox inbox = inbox(group).start();
        inbox.expect(bodies);
        commitAt(inbox, bodies.size() / queues, queues);
        return inbox;
    }

    /** Waits until a member has reached the offset in each queue, and until the broker has its commit. */
    void commitAt(Inbox inbox, int offset, int queues) throws Exception {
        Check.eventually(() -> Check.equal("the consumer's own offsets", inbox.offsets(topic), Collections.nCopies(queues, offset)));
        inbox.commit();
        expectCommitted(group, IntStream.range(0, queues).map(id -> offset).toArray());
    }

    static String body(Message message) {
        return new String(message.getBody(), UTF_8);
    }

    static List<String> bodies(List<MessageExt> messages) {
        return messages.stream().map(Scenario::body).toList();
    }

    static List<String> numbered(String prefix, int count) {
        return IntStream.range(0, count).mapToObj(i -> prefix + i).toList();
    }

    /** Returns the elements of all the lists, sorted. */
    @SafeVarargs
    static List<String> sorted(List<String>... lists) {
        return Arrays.stream(lists).flatMap(List::stream).sorted().toList();
    }
}
