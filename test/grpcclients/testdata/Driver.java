import java.io.*;
import java.time.Duration;
import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.rocketmq.client.apis.*;
import org.apache.rocketmq.client.apis.consumer.*;
import org.apache.rocketmq.client.apis.message.*;
import org.apache.rocketmq.client.apis.producer.*;
import org.apache.rocketmq.shaded.com.google.gson.Gson;

/** Makes the calls of the Java client that the test asks for. driver_test.go describes the lines that pass. */
public class Driver {
    static class Call {
        int call, target, timeout, seconds, count;
        String verb, endpoints, user, secret, topic, group, filter, handle, verdict;
        boolean tls, sql;
        Fields message;
    }

    static class Fields {
        int ref, attempt;
        String id, topic, body, tag, group;
        Collection<String> keys = List.of();
        Map<String, String> properties = Map.of();
        Long due;
    }

    static final ClientServiceProvider CLIENTS = ClientServiceProvider.loadService();
    static final Gson JSON = new Gson();
    static final Map<Integer, Object> OBJECTS = new ConcurrentHashMap<>();
    static final AtomicInteger REFS = new AtomicInteger();

    public static void main(String[] args) {
        var threads = Executors.newCachedThreadPool();
        new BufferedReader(new InputStreamReader(System.in)).lines().forEach(line -> threads.execute(() -> {
            Call call = JSON.fromJson(line, Call.class);
            try {
                write(call, run(call, OBJECTS.get(call.target)));
            } catch (Throwable error) {
                write(call, Map.of("error", explain(error)));
            }
        }));
        Runtime.getRuntime().halt(0);
    }

    @SuppressWarnings("unchecked")
    static Map<String, ?> run(Call call, Object target) throws Exception {
        switch (call.verb) {
            case "producer" -> {
                return started(CLIENTS.newProducerBuilder().setClientConfiguration(configuration(call)).setTopics(call.topic)
                    .setTransactionChecker(message -> TransactionResolution.valueOf(ask(call, message))).build());
            }
            case "simple" -> {
                return started(CLIENTS.newSimpleConsumerBuilder().setClientConfiguration(configuration(call)).setConsumerGroup(call.group)
                    .setSubscriptionExpressions(subscriptions(call)).setAwaitDuration(Duration.ofSeconds(call.seconds)).build());
            }
            case "push" -> {
                return started(CLIENTS.newPushConsumerBuilder().setClientConfiguration(configuration(call)).setConsumerGroup(call.group)
                    .setSubscriptionExpressions(subscriptions(call))
                    .setMessageListener(message -> ask(call, message).equals("SUCCESS") ? ConsumeResult.SUCCESS : ConsumeResult.FAILURE).build());
            }
            case "send" -> {
                SendReceipt receipt = ((Producer) target).send(build(call.message));
                return Map.of("id", receipt.getMessageId().toString(), "handle", receipt.getRecallHandle());
            }
            case "prepare" -> {
                Transaction transaction = ((Producer) target).beginTransaction();
                return Map.of("id", ((Producer) target).send(build(call.message), transaction).getMessageId().toString(), "ref", keep(transaction));
            }
            case "recall" -> {
                return Map.of("id", ((Producer) target).recallMessage(call.topic, call.handle).getMessageId().toString());
            }
            case "receive" -> {
                List<MessageView> messages = ((SimpleConsumer) target).receive(call.count, Duration.ofSeconds(call.seconds));
                return Map.of("messages", messages.stream().map(message -> describe(message, keep(message))).toList());
            }
            case "commit" -> ((Transaction) target).commit();
            case "rollback" -> ((Transaction) target).rollback();
            case "subscribe" -> ((SimpleConsumer) target).subscribe(call.topic, expression(call));
            case "ack" -> ((SimpleConsumer) target).ack(received(call));
            case "hide" -> ((SimpleConsumer) target).changeInvisibleDuration(received(call), Duration.ofSeconds(call.seconds));
            case "answer" -> ((CompletableFuture<String>) target).complete(call.verdict);
            case "close" -> ((Closeable) target).close();
            default -> throw new IllegalArgumentException("unknown verb " + call.verb);
        }
        return Map.of();
    }

    static ClientConfiguration configuration(Call call) {
        var builder = ClientConfiguration.newBuilder().setEndpoints(call.endpoints).enableSsl(call.tls).setRequestTimeout(Duration.ofSeconds(call.timeout));
        if (call.user != null) {
            builder.setCredentialProvider(new StaticSessionCredentialsProvider(call.user, call.secret));
        }
        return builder.build();
    }

    /** The client changes the map that it is given. */
    static Map<String, FilterExpression> subscriptions(Call call) {
        return new ConcurrentHashMap<>(Map.of(call.topic, expression(call)));
    }

    static FilterExpression expression(Call call) {
        return new FilterExpression(call.filter, call.sql ? FilterExpressionType.SQL92 : FilterExpressionType.TAG);
    }

    static Message build(Fields fields) {
        MessageBuilder builder = CLIENTS.newMessageBuilder().setTopic(fields.topic).setBody(Base64.getDecoder().decode(fields.body))
            .setKeys(fields.keys.toArray(String[]::new));
        Optional.ofNullable(fields.tag).ifPresent(builder::setTag);
        Optional.ofNullable(fields.group).ifPresent(builder::setMessageGroup);
        Optional.ofNullable(fields.due).ifPresent(builder::setDeliveryTimestamp);
        fields.properties.forEach(builder::addProperty);
        return builder.build();
    }

    static Fields describe(MessageView message, int ref) {
        var body = new byte[message.getBody().remaining()];
        message.getBody().get(body);
        var fields = new Fields();
        fields.ref = ref;
        fields.id = message.getMessageId().toString();
        fields.topic = message.getTopic();
        fields.body = Base64.getEncoder().encodeToString(body);
        fields.tag = message.getTag().orElse(null);
        fields.keys = message.getKeys();
        fields.properties = message.getProperties();
        fields.group = message.getMessageGroup().orElse(null);
        fields.due = message.getDeliveryTimestamp().orElse(null);
        fields.attempt = message.getDeliveryAttempt();
        return fields;
    }

    static String ask(Call call, MessageView message) {
        var verdict = new CompletableFuture<String>();
        write(call, Map.of("asks", describe(message, keep(verdict))));
        return verdict.join();
    }

    static MessageView received(Call call) {
        return (MessageView) OBJECTS.get(call.message.ref);
    }

    static Map<String, ?> started(Closeable client) {
        return Map.of("ref", keep(client));
    }

    static int keep(Object value) {
        int ref = REFS.incrementAndGet();
        OBJECTS.put(ref, value);
        return ref;
    }

    static String explain(Throwable error) {
        return error.getCause() == null ? error.toString() : error + ": " + explain(error.getCause());
    }

    static void write(Call call, Map<String, ?> result) {
        var line = new HashMap<String, Object>(result);
        line.put("call", call.call);
        System.out.println(JSON.toJson(line));
    }
}
