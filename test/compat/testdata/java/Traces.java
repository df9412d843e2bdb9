import java.util.*;
import org.apache.rocketmq.client.producer.SendResult;
import org.apache.rocketmq.client.trace.TraceDataEncoder;
import org.apache.rocketmq.common.message.MessageExt;

public class Traces extends Scenario {
    public void sendAndConsumeAreFoundByKey() throws Exception {
        createTopic(1);
        trace = true;
        String key = "key-" + topic;
        SendResult sent = send(message("traced", "tag", key), 0);
        inbox(group).start().expect("traced");
        for (String query : List.of(key, sent.getMsgId())) {
            Check.eventually(() -> {
                var steps = new TreeSet<String>();
                for (MessageExt found : ADMIN.queryMessage("RMQ_SYS_TRACE_TOPIC", query, 64, 0, Long.MAX_VALUE).getMessageList()) {
                    for (var step : TraceDataEncoder.decoderFromTraceDataString(body(found))) {
                        if (step.getTraceBeans().get(0).getMsgId().equals(sent.getMsgId())) {
                            steps.add(step.getTraceType() + " " + step.getGroupName() + " " + step.isSuccess());
                        }
                    }
                }
                Check.equal("traces under " + query, steps, List.of("Pub p-" + topic + " true", "SubAfter " + group + " true", "SubBefore " + group + " true"));
            });
        }
    }
}
