import java.util.concurrent.*;
import org.apache.rocketmq.client.consumer.listener.ConsumeConcurrentlyStatus;
import org.apache.rocketmq.client.producer.*;
import org.apache.rocketmq.client.utils.MessageUtil;
import org.apache.rocketmq.common.message.*;

public class Replies extends Scenario {
    public void requestGetsItsReply() throws Exception {
        createTopic(2);
        var replier = start(new DefaultMQProducer("replier-" + topic, Wire.signer("app")));
        var outcomes = new LinkedBlockingQueue<Object>();
        inbox(group).start((messages, context) -> {
            try {
                outcomes.add(replier.send(MessageUtil.createReplyMessage(messages.get(0), ("re: " + body(messages.get(0))).getBytes())).getSendStatus());
            } catch (Exception e) {
                outcomes.add(e);
            }
            return ConsumeConcurrentlyStatus.CONSUME_SUCCESS;
        }).awaitQueues(topic, 2);

        // With a callback: 5.3.3's blocking form gives up as soon as its own send is answered.
        for (String question : numbered("question ", 3)) {
            var reply = new CompletableFuture<Message>();
            producer().request(message(question), new RequestCallback() {
                public void onSuccess(Message message) {
                    if (message != null) { // null only says that the request was sent
                        reply.complete(message);
                    }
                }

                public void onException(Throwable failure) {
                    reply.completeExceptionally(failure);
                }
            }, TIMEOUT_MILLIS);
            Check.equal("the replier's send", outcomes.poll(TIMEOUT_MILLIS, TimeUnit.MILLISECONDS), SendStatus.SEND_OK);
            Check.equal("the reply", body(reply.get(TIMEOUT_MILLIS, TimeUnit.MILLISECONDS)), "re: " + question);
        }
        if (!JAVA5) {
            Check.equal("the reply to a blocking request", body(producer().request(message("blocking"), TIMEOUT_MILLIS)), "re: blocking");
        }
    }

    public void replyToNobodyFails() throws Exception {
        createTopic(1);
        Message request = message("question");
        MessageAccessor.putProperty(request, "REPLY_TO_CLIENT", "127.0.0.1@gone");
        MessageAccessor.putProperty(request, "CORRELATION_ID", "1");
        MessageAccessor.putProperty(request, "TTL", "3000");
        send(request, 0);
        Message reply = MessageUtil.createReplyMessage(expectStored(topic, "question").get(0), "answer".getBytes());
        Check.refused("a reply to a client that is gone", 1, () -> producer().send(reply));
    }
}
