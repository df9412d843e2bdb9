import org.apache.rocketmq.store.ha.DefaultHAService;

/** Keeps Apache's broker on loopback: its own service listens for replicas on every interface, whatever it is told. */
public class NoReplicas extends DefaultHAService {
    @Override
    public void start() {}
}
