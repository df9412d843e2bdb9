public class Rights extends Scenario {
    public void refusalsReachTheApplication() throws Exception {
        createTopic(1);
        send(message("allowed"), 0);
        wire.signer = Wire.signer("viewer");
        Check.refused("a viewer's send", 16, () -> send(message("refused"), 0));
        wire.signer = Wire.signer("nobody");
        Check.refused("a stranger's send", 16, () -> send(message("refused"), 0));
        wire.signer = Wire.signer("viewer");
        expectStored(topic, "allowed");
    }
}
