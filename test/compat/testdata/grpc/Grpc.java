import static java.nio.charset.StandardCharsets.UTF_8;

import java.lang.reflect.*;
import java.time.Duration;
import java.util.*;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.function.Predicate;
import org.apache.rocketmq.client.apis.*;
import org.apache.rocketmq.client.apis.consumer.*;
import org.apache.rocketmq.client.apis.message.*;
import org.apache.rocketmq.client.apis.producer.Producer;

/** Apache's gRPC client behind Apache's proxy. Each scenario has a topic and a group of its own name, which the Go test has made. */
public class Grpc {
    private static final ClientServiceProvider PROVIDER = ClientServiceProvider.loadService();
    private static final ClientConfiguration CONFIGURATION = ClientConfiguration.newBuilder()
        .setEndpoints(System.getProperty("proxy")).enableSsl(false).setRequestTimeout(Duration.ofSeconds(20)).build();
    private static final Duration HOUR = Duration.ofHours(1);
    private static Producer producer;

    private final String name;

    private Grpc(String name) {
        this.name = name;
    }

    public static void main(String[] args) throws Exception {
        var runner = new Runner();
        producer = PROVIDER.newProducerBuilder().setClientConfiguration(CONFIGURATION).build();
        for (Method method : Grpc.class.getDeclaredMethods()) {
            if (method.getModifiers() == Modifier.PUBLIC) {
                runner.add("Grpc." + method.getName(), false, () -> method.invoke(new Grpc(method.getName())));
            }
        }
        runner.serve();
    }

    public void simple() throws Exception {
        producer.send(message("m").build());
        SimpleConsumer consumer = simpleConsumer(name);
        consumer.changeInvisibleDuration(receive(consumer, "m/1"), Duration.ofMillis(100));
        MessageView again = receive(consumer, "m/2");
        consumer.changeInvisibleDuration(again, HOUR);
        consumer.ack(again);
        producer.send(message("next").build());
        receive(consumer, "next/1");
    }

    public void push() throws Exception {
        producer.send(message("bad").build());
        producer.send(message("good").build());
        List<String> got = pushConsumer(view -> !describe(view).startsWith("bad"));
        Check.eventually(() -> Check.equal("the deliveries", got.stream().sorted().toList(), List.of("bad/1", "bad/2", "good/1")));
        expectDeadLetter("bad");
    }

    public void fifo() throws Exception {
        for (String body : List.of("a", "bad", "c")) {
            producer.send(message(body).setMessageGroup("order").build());
        }
        List<String> got = pushConsumer(view -> !describe(view).startsWith("bad"));
        Check.eventually(() -> Check.equal("the deliveries", got, List.of("a/1", "bad/1", "bad/2", "c/1")));
        expectDeadLetter("bad");
    }

    public void recall() throws Exception {
        // The first send and the first recall are slow, and must not use up the time.
        producer.recallMessage(name, producer.send(message("far").setDeliveryTimestamp(Check.now() + HOUR.toMillis()).build()).getRecallHandle());
        long due = Check.now() + 6000;
        var sent = producer.send(message("recalled").setDeliveryTimestamp(due).build());
        Check.equal("the id", producer.recallMessage(name, sent.getRecallHandle()).getMessageId(), sent.getMessageId());
        producer.send(message("kept").setDeliveryTimestamp(due + 1000).build());
        receive(simpleConsumer(name), "kept/1");
    }

    private MessageBuilder message(String body) {
        return PROVIDER.newMessageBuilder().setTopic(name).setBody(body.getBytes(UTF_8));
    }

    private static String describe(MessageView view) {
        return UTF_8.decode(view.getBody()) + "/" + view.getDeliveryAttempt();
    }

    private SimpleConsumer simpleConsumer(String topic) throws Exception {
        return PROVIDER.newSimpleConsumerBuilder().setClientConfiguration(CONFIGURATION).setConsumerGroup(topic.equals(name) ? name : "reader")
            .setAwaitDuration(Duration.ofSeconds(5)).setSubscriptionExpressions(Map.of(topic, FilterExpression.SUB_ALL)).build();
    }

    private List<String> pushConsumer(Predicate<MessageView> succeeds) throws Exception {
        var got = new CopyOnWriteArrayList<String>();
        PROVIDER.newPushConsumerBuilder().setClientConfiguration(CONFIGURATION).setConsumerGroup(name)
            .setSubscriptionExpressions(Map.of(name, FilterExpression.SUB_ALL)).setMessageListener(view -> {
                got.add(describe(view));
                return succeeds.test(view) ? ConsumeResult.SUCCESS : ConsumeResult.FAILURE;
            }).build();
        return got;
    }

    /** Waits for a result, which must be one message whose description begins as wanted. */
    private static MessageView receive(SimpleConsumer consumer, String want) throws Exception {
        var got = new ArrayList<MessageView>();
        Check.eventually(() -> Check.that(got.addAll(consumer.receive(32, HOUR)), "no " + want + " has come"));
        Check.that(got.size() == 1 && describe(got.get(0)).startsWith(want), "got " + got.stream().map(Grpc::describe).toList() + ", want " + want);
        return got.get(0);
    }

    private void expectDeadLetter(String body) throws Exception {
        receive(simpleConsumer("%DLQ%" + name), body + "/");
    }
}
