import java.util.*;
import java.util.concurrent.*;
import org.apache.rocketmq.client.producer.*;
import org.apache.rocketmq.common.message.*;

public class Sends extends Scenario {
    public void everyFieldArrives() throws Exception {
        createTopic(2);
        Message message = message("订单 1", "已付", "k1 k2");
        message.setFlag(7);
        message.putUserProperty("city", "Zürich");
        long before = Check.now();
        send(message("first"), 1);
        SendResult sent = send(message, 1);
        long after = Check.now();
        Check.equal("the response's offset", sent.getQueueOffset(), 1);

        var got = (MessageClientExt) expectStored(topic, "first", "订单 1").get(1);
        Check.equal("tag, keys, flag and property", List.of(got.getTags(), got.getKeys(), got.getFlag(), got.getUserProperty("city")), "[已付, k1 k2, 7, Zürich]");
        Check.equal("queue, offset and attempts", List.of(got.getQueueId(), got.getQueueOffset(), got.getReconsumeTimes()), "[1, 1, 0]");
        Check.equal("ids", List.of(got.getMsgId(), got.getOffsetMsgId()), List.of(sent.getMsgId(), sent.getOffsetMsgId()));
        Check.equal("the store host", got.getStoreHost(), "/" + BROKER);
        Check.between("the born time", got.getBornTimestamp(), before, after);
        Check.between("the store time", got.getStoreTimestamp(), got.getBornTimestamp(), after);
    }

    public void firstSendCreatesTheTopic() throws Exception {
        producer().send(message("first"));
        awaitRoute(topic);
        var queues = ADMIN.examineTopicRouteInfo(topic).getQueueDatas().get(0);
        Check.equal("queues and permission", List.of(queues.getReadQueueNums(), queues.getWriteQueueNums(), queues.getPerm()), "[4, 4, 6]");
        expectStored(topic, "first");
    }

    public void batch() throws Exception {
        createTopic(1);
        send(message("single"), 0);
        List<Message> batch = List.of(message("a", "A", "ka"), message("b", "B", "kb"), message("c", "C", "kc"));
        SendResult sent = producer().send(batch);
        Check.equal("the batch's first offset", sent.getQueueOffset(), 1);
        var got = expectStored(topic, "single", "a", "b", "c").subList(1, 4);
        Check.equal("offsets, tags and keys", got.stream().map(m -> m.getQueueOffset() + m.getTags() + m.getKeys()).toList(), "[1Aka, 2Bkb, 3Ckc]");
        if (!(APACHE && JAVA5)) { // there the batch's own UNIQ_KEY replaces that of each message
            Check.equal("ids", got.stream().map(MessageExt::getMsgId).toList(), List.of(sent.getMsgId().split(",")));
        }
        Check.equal("offset ids", got.stream().map(m -> ((MessageClientExt) m).getOffsetMsgId()).toList(), List.of(sent.getOffsetMsgId().split(",")));
    }

    public void async() throws Exception {
        createTopic(1);
        var responses = new HashMap<String, CompletableFuture<SendResult>>();
        for (String body : numbered("m", 100)) {
            var response = new CompletableFuture<SendResult>();
            responses.put(body, response);
            producer().send(message(body), new SendCallback() {
                public void onSuccess(SendResult result) {
                    response.complete(result);
                }

                public void onException(Throwable failure) {
                    response.completeExceptionally(failure);
                }
            });
        }
        var byOffset = new String[100];
        for (String body : responses.keySet()) {
            byOffset[(int) responses.get(body).get().getQueueOffset()] = body;
        }
        expectStored(topic, byOffset);
    }

    public void oneWay() throws Exception {
        createTopic(2);
        for (String body : numbered("m", 50)) {
            producer().sendOneway(message(body));
        }
        inbox(group).start().expect(numbered("m", 50));
    }

    public void largeBodies() throws Exception {
        createTopic(1);
        byte[] noise = new byte[3 << 20], text = "the client compresses this ".repeat(10_000).getBytes();
        new Random(1).nextBytes(noise);
        send(new Message(topic, noise), 0);
        send(new Message(topic, text), 0);
        Check.eventually(() -> Check.equal("messages", stored(topic).size(), 2));
        var got = stored(topic);
        Check.that(Arrays.equals(got.get(0).getBody(), noise) && Arrays.equals(got.get(1).getBody(), text), "a body has changed");
    }

    /** A producer that retries after a timeout sends the same UNIQ_KEY again. */
    public void repeatedSend() throws Exception {
        createTopic(1);
        Message message = message("once");
        SendResult first = send(message, 0), second = send(message, 0);
        send(message("end"), 0);
        if (APACHE) {
            expectStored(topic, "once", "once", "end");
            return;
        }
        Check.equal("the second response", second, first);
        expectStored(topic, "once", "end");
    }
}
