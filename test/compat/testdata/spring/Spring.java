import java.io.*;
import java.lang.reflect.*;
import java.util.*;
import java.util.concurrent.*;
import org.apache.rocketmq.client.producer.*;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.spring.annotation.*;
import org.apache.rocketmq.spring.core.*;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.EnableAutoConfiguration;
import org.springframework.messaging.Message;
import org.springframework.messaging.support.MessageBuilder;

/** A Spring Boot application with the starter's default options. Its public methods are scenarios, run as Main does it. */
@EnableAutoConfiguration
public class Spring {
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
        template.syncSend("spring-delays", message("" + (Check.now() + 2000)), 3000, 2);
        long due = Check.now() + 3000;
        template.syncSendDeliverTimeMills("spring-delays", "" + (Boolean.getBoolean("apache") ? due - 1000 : due), due);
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

    private static List<String> got(Class<?> listener) {
        return GOT.computeIfAbsent(listener, any -> new CopyOnWriteArrayList<>());
    }

    private static void expect(Class<?> listener, String... bodies) throws Exception {
        Check.eventually(() -> Check.equal("delivered", got(listener).stream().sorted().toList(), Arrays.stream(bodies).sorted().toList()));
    }

    public static void main(String[] args) throws Exception {
        PrintStream test = System.out;
        System.setOut(System.err);
        Class<?>[] beans = {Spring.class, Sent.class, Ordered.class, Broadcast.class, Tagged.class, Selected.class, Delayed.class,
            Committed.class, Failing.class, Dead.class, Replier.class, Decider.class};
        template = SpringApplication.run(beans, args).getBean(RocketMQTemplate.class);
        var scenarios = new TreeMap<String, Method>();
        for (Method method : Spring.class.getDeclaredMethods()) {
            if (method.getModifiers() == Modifier.PUBLIC) {
                scenarios.put("Spring." + method.getName(), method);
            }
        }
        scenarios.keySet().forEach(test::println);
        test.println();
        new BufferedReader(new InputStreamReader(System.in)).lines().forEach(name ->
            CompletableFuture.supplyAsync(() -> run(scenarios.get(name)), task -> new Thread(task).start())
                .completeOnTimeout("did not end", 150, TimeUnit.SECONDS)
                .thenAccept(outcome -> test.println(name + " " + outcome.replace("\n", "\\n"))));
        System.exit(0);
    }

    private static String run(Method scenario) {
        try {
            scenario.invoke(new Spring());
            return "ok";
        } catch (ReflectiveOperationException e) {
            return String.valueOf(e.getCause());
        }
    }
}
