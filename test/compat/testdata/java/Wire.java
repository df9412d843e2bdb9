import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import org.apache.rocketmq.acl.common.*;
import org.apache.rocketmq.remoting.RPCHook;
import org.apache.rocketmq.remoting.protocol.*;

/** Sees the requests that a scenario's clients make and get, and signs them if the broker needs that. */
class Wire implements RPCHook {
    static final int PULL = 11, HEARTBEAT = 34, MEMBERS_CHANGED = 40, SEND = 310;

    private record Request(String peer, int code) {}

    private final Queue<Request> requests = new ConcurrentLinkedQueue<>();
    volatile SerializeType encoding = SerializeType.JSON;
    volatile RPCHook signer = signer("app");

    /** Returns the hook that signs as a user, or null if the broker has no ACL. */
    static RPCHook signer(String user) {
        return Boolean.getBoolean("acl") ? new AclClientRPCHook(new SessionCredentials(user, user + "-secret")) : null;
    }

    @Override
    public void doBeforeRequest(String peer, RemotingCommand request) {
        request.setSerializeTypeCurrentRPC(encoding);
        requests.add(new Request(peer, request.getCode()));
        if (signer != null) {
            signer.doBeforeRequest(peer, request);
        }
    }

    @Override
    public void doAfterResponse(String peer, RemotingCommand request, RemotingCommand response) {}

    static String vipAddress(String broker) {
        return "127.0.0.1:" + (Integer.parseInt(broker.split(":")[1]) - 2);
    }

    long count(int code) {
        return requests.stream().filter(r -> r.code == code).count();
    }

    boolean saw(String peer, int code) {
        return requests.contains(new Request(peer, code));
    }

    /** Waits until the broker has handled a heartbeat. The scenario must have only one client. */
    void awaitHeartbeat() throws Exception {
        Check.eventually(() -> Check.that(count(HEARTBEAT) >= 2, "the client sends no heartbeats"));
    }
}
