import java.io.*;
import java.lang.reflect.*;
import java.util.*;
import java.util.concurrent.*;
import org.apache.rocketmq.common.MQVersion;

/**
 * Runs scenarios for the Go test. A scenario is a public method of a subclass of Scenario, and the
 * arguments are the classes to look in. Main prints a line "Class.method" or "Class.method alone"
 * for each, and an empty line. Then it runs each name that it reads, on a thread of its own, and
 * prints the name and "ok" or the failure, on one line.
 */
public class Main {
    private static final int LIMIT_SECONDS = 150, MAX_FAILURE_LENGTH = 8000;

    public static void main(String[] classes) throws Exception {
        PrintStream test = System.out;
        System.setOut(System.err);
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
            .forEach(name -> test.println(name + (scenarios.get(name).isAnnotationPresent(Scenario.Alone.class) ? " alone" : "")));
        test.println();
        new BufferedReader(new InputStreamReader(System.in)).lines().forEach(name ->
            CompletableFuture.supplyAsync(() -> run(name, scenarios.get(name)), task -> new Thread(task).start())
                .completeOnTimeout("did not end in " + LIMIT_SECONDS + " s", LIMIT_SECONDS, TimeUnit.SECONDS)
                .thenAccept(outcome -> test.println(name + " " + outcome.replace("\n", "\\n"))));
        System.exit(0);
    }

    private static String run(String name, Method method) {
        try (var scenario = (Scenario) method.getDeclaringClass().getConstructor().newInstance()) {
            scenario.topic = name.replace('.', '-') + (Scenario.JAVA5 ? "-5" : "-4");
            scenario.group = "g-" + scenario.topic;
            method.invoke(scenario);
            return "ok";
        } catch (InvocationTargetException e) {
            return describe(e.getCause());
        } catch (Throwable e) {
            return describe(e);
        }
    }

    /** Returns the failure, and the lines of our own sources that led to it. */
    private static String describe(Throwable failure) {
        var text = new StringBuilder(failure instanceof AssertionError ? failure.getMessage() : failure.toString());
        for (Throwable cause = failure.getCause(); cause != null; cause = cause.getCause()) {
            text.append("\ncaused by ").append(cause);
        }
        text.setLength(Math.min(text.length(), MAX_FAILURE_LENGTH));
        for (StackTraceElement frame : failure.getStackTrace()) {
            if (!frame.getClassName().matches(".*\\..*|Main|Check")) {
                text.append("\n  at ").append(frame);
            }
        }
        return text.toString();
    }
}
