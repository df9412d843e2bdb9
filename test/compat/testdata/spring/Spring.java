import java.lang.reflect.*;
import java.util.*;
import java.util.concurrent.*;
import org.apache.rocketmq.client.impl.MQClientAPIImpl;
import org.apache.rocketmq.client.producer.*;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.spring.annotation.*;
import org.apache.rocketmq.spring.core.*;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.boot.builder.SpringApplicationBuilder;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.messaging.Message;
import org.springframework.messaging.support.MessageBuilder;

/** A Spring Boot application with the starter's default options, but for how long a send may take. Its public methods are scenarios. */
@EnableAutoConfiguration
public class Spring {
    static final boolean APACHE = Boolean.getBoolean("apache");
    static final String BROKER = System.getProperty("broker");
    /** The default of 3 s can be too short for a cold JVM on a busy host. */
    static final String SEND_TIMEOUT = "producer.send-message-timeout=20000";
    private static final Map<Class<?>, List<String>> GOT = new ConcurrentHashMap<>();
    private static RocketMQTemplate template;

    abstract static class Listener implements RocketMQListener<String> {
        public void onMessage(String body) {
            got(getClass()).add(body);
        }
    }

    @RocketMQMessageListener(topic = "spring-sends", consumerGroup = "spring-sends")
    static class Sent extends Listener {}

    @RocketMQMessageListener(topic = "spring-ordered", consumerGroup = "spring-ordered", consumeMode = ConsumeMode.ORDERLY)
    static class Ordered extends Listener {}

    @RocketMQMessageListener(topic = "spring-broadcast", consumerGroup = "spring-broadcast", messageModel = MessageModel.BROADCASTING)
    static class Broadcast extends Listener {}

    @RocketMQMessageListener(topic = "spring-filters", consumerGroup = "spring-tags", selectorExpression = "A || C")
    static class Tagged extends Listener {}

    @RocketMQMessageListener(topic = "spring-filters", consumerGroup = "spring-sql", selectorType = SelectorType.SQL92, selectorExpression = "n > 1")
    static class Selected extends Listener {}

    @RocketMQMessageListener(topic = "spring-delays", consumerGroup = "spring-delays")
    static class Delayed implements RocketMQListener<String> {
        public void onMessage(String due) {
            got(Delayed.class).add(Check.now() >= Long.parseLong(due) ? "on time" : "early");
        }
    }

    @RocketMQMessageListener(topic = "spring-transactions", consumerGroup = "spring-transactions")
    static class Committed extends Listener {}

    @RocketMQMessageListener(topic = "spring-retries", consumerGroup = "spring-retries", maxReconsumeTimes = 1)
    static class Failing implements RocketMQListener<MessageExt> {
        public void onMessage(MessageExt message) {
            got(Failing.class).add("attempt " + message.getReconsumeTimes());
            throw new IllegalStateException("poison");
        }
    }

    @RocketMQMessageListener(topic = "%DLQ%spring-retries", consumerGroup = "spring-dead")
    static class Dead extends Listener {}

    @RocketMQMessageListener(topic = "spring-reply", consumerGroup = "spring-reply")
    static class Replier implements RocketMQReplyListener<String, String> {
        public String onMessage(String question) {
            return "re: " + question;
        }
    }

    @RocketMQMessageListener(topic = "spring-reset", consumerGroup = "spring-reset")
    static class Reset extends Listener {}

    @RocketMQTransactionListener
    static class Decider implements RocketMQLocalTransactionListener {
        public RocketMQLocalTransactionState executeLocalTransaction(Message message, Object outcome) {
            return (RocketMQLocalTransactionState) outcome;
        }

        public RocketMQLocalTransactionState checkLocalTransaction(Message message) {
            boolean kept = new String((byte[]) message.getPayload()).startsWith("commit");
            return kept ? RocketMQLocalTransactionState.COMMIT : RocketMQLocalTransactionState.ROLLBACK;
        }
    }

    public void sends() throws Exception {
        template.syncSend("spring-sends", "single");
        template.syncSend("spring-sends", List.of(message("batch1"), message("batch2")));
        template.sendOneWay("spring-sends", "one-way");
        template.convertAndSend("spring-sends", Map.of("n", 1));
        var response = new CompletableFuture<SendResult>();
        template.asyncSend("spring-sends", "async", new SendCallback() {
            public void onSuccess(SendResult result) {
                response.complete(result);
            }

            public void onException(Throwable failure) {
                response.completeExceptionally(failure);
            }
        });
        Check.equal("the asynchronous send", response.get().getSendStatus(), SendStatus.SEND_OK);
        expect(Sent.class, "single", "batch1", "batch2", "one-way", "{\"n\":1}", "async");
    }

    public void newTopicAndLargeBody() throws Exception {
        String body = "large ".repeat(100_000);
        SendResult sent = template.syncSend("spring-new", body);
        Check.eventually(() -> Check.that(body.equals(new String(template.getProducer().viewMessage("spring-new", sent.getOffsetMsgId()).getBody())), "the body differs"));
    }

    public void ordered() throws Exception {
        String[] bodies = "a b c d e f g h".split(" ");
        for (String body : bodies) {
            template.syncSendOrderly("spring-ordered", body, "key");
        }
        expect(Ordered.class, bodies);
        Check.equal("the order", got(Ordered.class), List.of(bodies));
    }

    /** A member starts at the queue's end, whenever it gets there. */
    public void broadcast() throws Exception {
        Check.eventually(() -> {
            template.syncSend("spring-broadcast", "news");
            Check.that(got(Broadcast.class).contains("news"), "nothing has come");
        });
    }

    public void filters() throws Exception {
        for (int n = 0; n < 4; n++) {
            char tag = "ABCB".charAt(n);
            template.syncSend("spring-filters:" + tag, MessageBuilder.withPayload("" + tag + n).setHeader("n", n).build());
        }
        expect(Tagged.class, "A0", "C2");
        expect(Selected.class, "C2", "B3");
    }

    public void delayAndTimer() throws Exception {
        template.syncSend("spring-delays", message("" + (Check.now() + 2000)), Check.DEADLINE_MILLIS, 2);
        long due = Check.now() + 3000;
        template.syncSendDeliverTimeMills("spring-delays", "" + (APACHE ? due - 1000 : due), due);
        expect(Delayed.class, "on time", "on time");
    }

    public void transactions() throws Exception {
        template.sendMessageInTransaction("spring-transactions", message("roll back"), RocketMQLocalTransactionState.ROLLBACK);
        template.sendMessageInTransaction("spring-transactions", message("commit"), RocketMQLocalTransactionState.COMMIT);
        template.sendMessageInTransaction("spring-transactions", message("commit when checked"), RocketMQLocalTransactionState.UNKNOWN);
        expect(Committed.class, "commit", "commit when checked");
    }

    public void retryThenDeadLetter() throws Exception {
        template.syncSend("spring-retries", "poison");
        expect(Failing.class, "attempt 0", "attempt 1");
        expect(Dead.class, "poison");
    }

    public void resetWhileLive() throws Exception {
        template.syncSend("spring-reset", "old");
        awaitCommit("spring-reset", 1);
        api(template).invokeBrokerToResetOffset(BROKER, "spring-reset", "spring-reset", 0, true, Check.DEADLINE_MILLIS);
        template.syncSend("spring-reset", "live");
        expect(Reset.class, "old", "old", "live");
    }

    public void receive() throws Exception {
        template.syncSend("spring-receive", "polled");
        Check.eventually(() -> Check.equal("received", template.receive(String.class), "[polled]"));
    }

    public void requestAndReply() throws Exception {
        var reply = new CompletableFuture<String>();
        template.sendAndReceive("spring-reply", "question", new RocketMQLocalRequestCallback<String>() {
            public void onSuccess(String response) {
                reply.complete(response);
            }

            public void onException(Throwable failure) {
                reply.completeExceptionally(failure);
            }
        }, Check.DEADLINE_MILLIS);
        Check.equal("the reply", reply.get(Check.DEADLINE_MILLIS, TimeUnit.MILLISECONDS), "re: question");
    }

    private static Message<String> message(String body) {
        return MessageBuilder.withPayload(body).build();
    }

    static List<String> got(Class<?> listener) {
        return GOT.computeIfAbsent(listener, any -> new CopyOnWriteArrayList<>());
    }

    static void expect(Class<?> listener, String... bodies) throws Exception {
        Check.eventually(() -> Check.equal("delivered", got(listener).stream().sorted().toList(), Arrays.stream(bodies).sorted().toList()));
    }

    static MQClientAPIImpl api(RocketMQTemplate template) {
        return template.getProducer().getDefaultMQProducerImpl().getMqClientFactory().getMQClientAPIImpl();
    }

    /** Waits until the broker has an offset for a group, in the one queue of the topic of the same name. */
    static void awaitCommit(String name, long offset) throws Exception {
        Check.eventually(() -> Check.equal("the committed offsets", api(template).getConsumeStats(BROKER, name, name, Check.DEADLINE_MILLIS)
            .getOffsetTable().values().stream().map(queue -> queue.getConsumerOffset()).toList(), List.of(offset)));
    }

    /** Starts an application. The options are those under "rocketmq.". Starts take turns, since each sets up the JVM's logging. */
    static synchronized ConfigurableApplicationContext start(List<Class<?>> beans, List<String> options) {
        return new SpringApplicationBuilder(Spring.class).sources(beans.toArray(Class[]::new))
            .properties("spring.main.banner-mode=off", "logging.level.root=off", "rocketmq.name-server=" + System.getProperty("rocketmq.namesrv.addr"))
            .run(options.stream().map(option -> "--rocketmq." + option).toArray(String[]::new));
    }

    public static void main(String[] args) {
        var runner = new Runner();
        template = start(List.of(Sent.class, Ordered.class, Broadcast.class, Tagged.class, Selected.class, Delayed.class,
                Committed.class, Failing.class, Dead.class, Replier.class, Decider.class, Reset.class),
            List.of("producer.group=spring", SEND_TIMEOUT, "pull-consumer.group=spring-receive", "pull-consumer.topic=spring-receive"))
            .getBean(RocketMQTemplate.class);
        for (Object suite : List.of(new Spring(), new SpringOptions())) {
            for (Method method : suite.getClass().getDeclaredMethods()) {
                if (method.getModifiers() == Modifier.PUBLIC) {
                    runner.add(suite.getClass().getName() + "." + method.getName(), false, () -> method.invoke(suite));
                }
            }
        }
        runner.serve();
    }
}
