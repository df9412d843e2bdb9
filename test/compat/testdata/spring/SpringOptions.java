import java.util.*;
import java.util.concurrent.atomic.AtomicInteger;
import org.apache.rocketmq.client.consumer.DefaultMQPushConsumer;
import org.apache.rocketmq.client.trace.TraceDataEncoder;
import org.apache.rocketmq.common.UtilAll;
import org.apache.rocketmq.common.consumer.ConsumeFromWhere;
import org.apache.rocketmq.common.message.MessageExt;
import org.apache.rocketmq.remoting.RPCHook;
import org.apache.rocketmq.remoting.protocol.*;
import org.apache.rocketmq.spring.annotation.*;
import org.apache.rocketmq.spring.core.*;
import org.springframework.context.ConfigurableApplicationContext;
import org.springframework.messaging.MessagingException;

/** Scenarios that start an application of their own, for options that the one of Spring does not set. */
public class SpringOptions {
    @RocketMQMessageListener(topic = "spring-resume", consumerGroup = "spring-resume")
    static class Resumed extends Spring.Listener {}

    public void resumesWhereItStopped() throws Exception {
        try (var first = start("resume", List.of(Resumed.class))) {
            template(first).syncSend("spring-resume", "before");
            Spring.expect(Resumed.class, "before");
            Spring.awaitCommit("spring-resume", 1);
        }
        try (var second = start("resume", List.of(Resumed.class))) {
            template(second).syncSend("spring-resume", "after");
            Spring.expect(Resumed.class, "before", "after");
        }
    }

    /** The starter has no attribute for the start position, and hands the listener its consumer instead. */
    abstract static class Positioned extends Spring.Listener implements RocketMQPushConsumerLifecycleListener {
        static volatile String time;

        public void prepareStart(DefaultMQPushConsumer consumer) {
            consumer.setConsumeFromWhere(ConsumeFromWhere.valueOf(consumer.getConsumerGroup()));
            consumer.setConsumeTimestamp(time);
        }
    }

    @RocketMQMessageListener(topic = "spring-start", consumerGroup = "CONSUME_FROM_FIRST_OFFSET", messageModel = MessageModel.BROADCASTING)
    static class FromFirst extends Positioned {}

    @RocketMQMessageListener(topic = "spring-start", consumerGroup = "CONSUME_FROM_TIMESTAMP", messageModel = MessageModel.BROADCASTING)
    static class FromTime extends Positioned {}

    @RocketMQMessageListener(topic = "spring-start", consumerGroup = "CONSUME_FROM_LAST_OFFSET", messageModel = MessageModel.BROADCASTING)
    static class FromLast extends Positioned {}

    public void startsFromFirstLastOrATime() throws Exception {
        try (var sender = start("start", List.of())) {
            template(sender).syncSend("spring-start", "old");
            Thread.sleep(1000); // the setting is in whole seconds
            Positioned.time = UtilAll.timeMillisToHumanString3(Check.now());
            template(sender).syncSend("spring-start", "recent");
        }
        try (var application = start("start", List.of(FromFirst.class, FromTime.class, FromLast.class))) {
            Spring.expect(FromFirst.class, "old", "recent");
            Spring.expect(FromTime.class, "recent");
            Check.eventually(() -> {
                template(application).syncSend("spring-start", "live");
                Check.equal("delivered from the last", new TreeSet<>(Spring.got(FromLast.class)), "[live]");
            });
        }
    }

    @RocketMQMessageListener(topic = "spring-trace", consumerGroup = "spring-trace", enableMsgTrace = true)
    static class Traced extends Spring.Listener {}

    public void trace() throws Exception {
        try (var application = start("trace", List.of(Traced.class), "producer.enable-msg-trace=true")) {
            String id = template(application).syncSend("spring-trace", "traced").getMsgId();
            Spring.expect(Traced.class, "traced");
            Check.eventually(() -> {
                var steps = new TreeSet<String>();
                for (MessageExt found : template(application).getProducer().queryMessage("RMQ_SYS_TRACE_TOPIC", id, 64, 0, Long.MAX_VALUE).getMessageList()) {
                    TraceDataEncoder.decoderFromTraceDataString(new String(found.getBody())).forEach(step -> steps.add(step.getTraceType().name()));
                }
                Check.equal("traces", steps, "[Pub, SubAfter, SubBefore]");
            });
        }
    }

    @RocketMQMessageListener(topic = "spring-namespace", consumerGroup = "spring-namespace", namespace = "ns")
    static class Namespaced extends Spring.Listener {}

    public void namespace() throws Exception {
        try (var application = start("namespace", List.of(Namespaced.class), "producer.namespace=ns")) {
            template(application).syncSend("spring-namespace", "m");
            Spring.expect(Namespaced.class, "m");
            Spring.awaitCommit("ns%spring-namespace", 1);
        }
    }

    @RocketMQMessageListener(topic = "spring-dedup", consumerGroup = "spring-dedup", consumeMode = ConsumeMode.ORDERLY)
    static class Deduplicated extends Spring.Listener {}

    /** The template makes a new key for each call, so only the producer's own retry is a duplicate. The hook provokes one. */
    public void repeatedSend() throws Exception {
        try (var application = start("dedup", List.of(Deduplicated.class))) {
            var sends = new AtomicInteger();
            addHook(application, new Wire() {
                @Override
                public void doAfterResponse(String peer, RemotingCommand request, RemotingCommand response) {
                    if (request.getCode() == SEND && sends.incrementAndGet() == 1) {
                        response.setCode(ResponseCode.SERVICE_NOT_AVAILABLE);
                    }
                }
            });
            template(application).syncSend("spring-dedup", "once");
            Check.equal("attempts", sends, 2);
            template(application).syncSend("spring-dedup", "end");
            Spring.expect(Deduplicated.class, (Spring.APACHE ? "once once end" : "once end").split(" "));
        }
    }

    @RocketMQMessageListener(topic = "spring-transports", consumerGroup = "spring-transports")
    static class Transported extends Spring.Listener {}

    /** An application turns both on with system properties. This sets them on one producer, since the JVM is shared. */
    public void vipPortAndBinaryHeaders() throws Exception {
        try (var application = start("transports", List.of(Transported.class))) {
            var wire = new Wire();
            wire.encoding = SerializeType.ROCKETMQ;
            addHook(application, wire);
            template(application).getProducer().setVipChannelEnabled(true);
            template(application).syncSend("spring-transports", "m");
            Spring.expect(Transported.class, "m");
            Check.that(wire.saw(Wire.vipAddress(Spring.BROKER), Wire.SEND), "the send did not use the VIP port");
        }
    }

    @RocketMQMessageListener(topic = "spring-secured", consumerGroup = "spring-secured", tlsEnable = "true")
    static class Secured extends Spring.Listener {}

    /** This one uses a second broker, which requires TLS and a user. */
    public void signedOverTls() throws Exception {
        var options = new ArrayList<>(List.of("name-server=" + System.getProperty("securedNamesrv"),
            "pull-consumer.group=spring-secured-lite", "pull-consumer.topic=spring-secured"));
        for (String client : List.of("producer", "consumer", "pull-consumer")) {
            options.addAll(List.of(client + ".tls-enable=true", client + ".access-key=app", client + ".secret-key=app-secret"));
        }
        try (var application = start("secured", List.of(Secured.class), options.toArray(String[]::new))) {
            template(application).syncSend("spring-secured", "m");
            Spring.expect(Secured.class, "m");
            Check.eventually(() -> Check.equal("received", template(application).receive(String.class), "[m]"));
        }
        try (var application = start("wrong", List.of(), options.get(0), "producer.tls-enable=true", "producer.access-key=app", "producer.secret-key=wrong-secret")) {
            template(application).syncSend("spring-secured", "rejected");
            throw new AssertionError("a send with a wrong secret was accepted");
        } catch (MessagingException e) {
            // Our name server checks the signature too, and the client reports its error as a missing route.
            Check.contains(e.getMostSpecificCause().toString(), Spring.APACHE ? "CODE: 16 " : "No route info");
        }
    }

    private static ConfigurableApplicationContext start(String name, List<Class<?>> listeners, String... options) {
        var all = new ArrayList<>(List.of("producer.group=p-spring-" + name, Spring.SEND_TIMEOUT));
        all.addAll(List.of(options));
        return Spring.start(listeners, all);
    }

    private static RocketMQTemplate template(ConfigurableApplicationContext application) {
        return application.getBean(RocketMQTemplate.class);
    }

    private static void addHook(ConfigurableApplicationContext application, RPCHook hook) {
        Spring.api(template(application)).getRemotingClient().registerRPCHook(hook);
    }
}
