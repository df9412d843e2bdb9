import org.apache.rocketmq.tools.admin.DefaultMQAdminExt;

public class Rights extends Scenario {
    public void errorsReachTheApplication() throws Exception {
        createTopic(1);
        send(message("allowed"), 0);
        wire.signer = Wire.signer("viewer");
        Check.refused("a viewer's send", 16, () -> send(message("refused"), 0));
        wire.signer = Wire.signer("nobody");
        Check.refused("an unknown user's send", 16, () -> send(message("refused"), 0));
        wire.signer = Wire.signer("viewer");
        expectStored(topic, "allowed");
    }

    public void namesAreForThoseWithRights() throws Exception {
        createTopic(1);
        var tool = new DefaultMQAdminExt(wire, TIMEOUT_MILLIS);
        tool.setAdminExtGroup("tool-" + topic);
        manage(tool, tool::shutdown).start();
        Check.that(tool.fetchAllTopicList().getTopicList().contains(topic), "a user's own topic is not listed");
        wire.signer = Wire.signer("idle");
        // Every user may send traces.
        Check.equal("the topics of a user without rights", tool.fetchAllTopicList().getTopicList(), "[RMQ_SYS_TRACE_TOPIC]");
        Check.refused("a route without a right", 16, () -> tool.examineTopicRouteInfo(topic));
        Check.refused("a send without a right", 16, () -> producer().send(message("refused")));
    }

    /** The first send makes the topic, and the consumer needs its retry topic's route too. */
    public void oneTopicAndOneGroupAreEnough() throws Exception {
        topic = group = JAVA5 ? "shop-java5" : "shop-java4";
        wire.signer = Wire.signer("shop");
        producer().send(message("first"));
        awaitRoute(topic);
        inbox(group).start().expect("first");
    }
}
