import java.lang.reflect.*;
import java.util.*;
import org.apache.rocketmq.common.MQVersion;

/** Offers the scenarios of the classes that its arguments name. A scenario is a public method of a subclass of Scenario. */
public class Main {
    public static void main(String[] classes) throws Exception {
        var runner = new Runner();
        Map.of(
            "rocketmq.remoting.version", "" + MQVersion.CURRENT_VERSION,
            "com.rocketmq.remoting.client.connect.timeout", "20000",
            "rocketmq.client.rebalance.waitInterval", "2000",
            "rocketmq.client.rebalance.lockInterval", "2000",
            "rocketmq.client.unlockDelayTimeMills", "500",
            "rocketmq.client.logLevel", "ERROR",
            "rocketmq.log.level", "error"
        ).forEach(System::setProperty);

        var scenarios = new TreeMap<String, Method>();
        for (String name : classes) {
            Class<?> suite = Class.forName(name);
            for (Method method : suite.getDeclaredMethods()) {
                if (suite.getSuperclass() == Scenario.class && Modifier.isPublic(method.getModifiers()) && !method.isSynthetic()) {
                    scenarios.put(name + "." + method.getName(), method);
                }
            }
        }
        Scenario.ADMIN.start();
        // The first connection loads Netty under a lock for which others wait only 3 s.
        Check.eventually(() -> Scenario.ADMIN.fetchBrokerRuntimeStats(Scenario.BROKER));
        // The slow scenarios come first, so that the others run while those wait.
        scenarios.keySet().stream()
            .sorted(Comparator.comparing(name -> !scenarios.get(name).isAnnotationPresent(Scenario.Slow.class)))
            .forEach(name -> runner.add(name, scenarios.get(name).isAnnotationPresent(Scenario.Alone.class), () -> run(name, scenarios.get(name))));
        runner.serve();
    }

    private static void run(String name, Method method) throws Exception {
        try (var scenario = (Scenario) method.getDeclaringClass().getConstructor().newInstance()) {
            scenario.topic = name.replace('.', '-') + (Scenario.JAVA5 ? "-5" : "-4");
            scenario.group = "g-" + scenario.topic;
            method.invoke(scenario);
        }
    }
}
