import java.util.Arrays;
import org.apache.rocketmq.client.producer.*;
import org.apache.rocketmq.common.message.Message;

/**
 * Runs producers with default settings until it is killed. The arguments are the topic, the milliseconds
 * between sends, the milliseconds between the producers' starts, and their names. For each acknowledged
 * send it prints the producer's name, the body, the queue, the offset and the offset id.
 */
public class Producers {
    public static void main(String[] args) throws Exception {
        for (String name : Arrays.copyOfRange(args, 3, args.length)) {
            var producer = new DefaultMQProducer(name);
            producer.start();
            new Thread(() -> produce(producer, name, args[0], Long.parseLong(args[1]))).start();
            Thread.sleep(Long.parseLong(args[2]));
        }
    }

    private static void produce(DefaultMQProducer producer, String name, String topic, long pause) {
        for (long n = 0; ; n++) {
            String body = name + "/" + n;
            try {
                Thread.sleep(pause);
                SendResult sent = producer.send(new Message(topic, body.getBytes()));
                if (sent.getSendStatus() == SendStatus.SEND_OK) {
                    System.out.println(name + " " + body + " " + sent.getMessageQueue().getQueueId() + " " + sent.getQueueOffset() + " " + sent.getOffsetMsgId());
                }
            } catch (Exception expected) {
                // Sends fail until the producer has found the new leader.
            }
        }
    }
}
