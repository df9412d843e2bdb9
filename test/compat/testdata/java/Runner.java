import java.io.*;
import java.lang.reflect.InvocationTargetException;
import java.util.*;
import java.util.concurrent.*;

/**
 * Runs scenarios for the Go test. It prints a line "Class.method" or "Class.method alone" for each,
 * and an empty line. Then it runs each name that it reads, on a thread of its own, and prints the
 * name and "ok" or the failure, on one line.
 */
class Runner {
    private static final int LIMIT_SECONDS = 150, MAX_FAILURE_LENGTH = 8000;

    private final PrintStream test = System.out;
    private final Map<String, Check.Step> scenarios = new HashMap<>();

    /** From now on, what libraries print goes to standard error. */
    Runner() {
        System.setOut(System.err);
    }

    void add(String name, boolean alone, Check.Step scenario) {
        scenarios.put(name, scenario);
        test.println(name + (alone ? " alone" : ""));
    }

    /** Serves the test until its input ends, and then exits. */
    void serve() {
        test.println();
        new BufferedReader(new InputStreamReader(System.in)).lines().forEach(name ->
            CompletableFuture.supplyAsync(() -> run(scenarios.get(name)), task -> new Thread(task).start())
                .completeOnTimeout("did not end in " + LIMIT_SECONDS + " s", LIMIT_SECONDS, TimeUnit.SECONDS)
                .thenAccept(outcome -> test.println(name + " " + outcome.replace("\n", "\\n"))));
        System.exit(0);
    }

    private static String run(Check.Step scenario) {
        try {
            scenario.run();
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
            if (!frame.getClassName().matches(".*\\..*|Main|Runner|Check")) {
                text.append("\n  at ").append(frame);
            }
        }
        return text.toString();
    }
}
