/** These run through a proxy that speaks TLS on both sides, and signs its requests to the broker as root. */
public class SecuredProxy extends Scenario {
    /** The proxy replaces the client's signature, so the broker sees only the proxy's user. */
    public void clientsHaveTheRightsOfTheProxy() throws Exception {
        createTopic(1);
        wire.signer = Wire.signer("nobody");
        send(message("through the proxy"), 0);
        inbox(group).start().expect("through the proxy");
        var direct = producer().getDefaultMQProducerImpl().getMqClientFactory().getMQClientAPIImpl();
        Check.refused("the same user at the broker", 16, () -> direct.getTopicStatsInfo(BROKER, topic, TIMEOUT_MILLIS));
    }
}
