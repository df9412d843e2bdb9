import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.*;
import java.nio.file.*;
import java.util.List;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.regex.Pattern;
import org.apache.rocketmq.tools.command.MQAdminStartup;
import org.apache.rocketmq.tools.command.offset.GetConsumerStatusCommand;

/** Runs mqadmin inside this JVM. It exits with 0 whatever happens, so only its output shows a failure. */
class Mqadmin extends MQAdminStartup {
    private static final Pattern EXCEPTION = Pattern.compile("(?m)^[\\w.]+Exception(:|$)");

    /** Runs a command that must print no exception, and returns its output. */
    static String run(String format, Object... args) throws Exception {
        String output = attempt(format, args);
        Check.that(!EXCEPTION.matcher(output).find(), "mqadmin " + format.formatted(args) + " failed:\n" + output);
        return output;
    }

    /** Returns the body of the message that a query printed, and deletes the file under /tmp in which mqadmin always leaves it. */
    static String takeBody(String output) throws IOException {
        var path = Pattern.compile("Message Body Path: +(\\S+)").matcher(output);
        Check.that(path.find(), "no message in:\n" + output);
        String body = Files.readString(Path.of(path.group(1)));
        Files.delete(Path.of(path.group(1)));
        return body;
    }

    static String attempt(String format, Object... args) throws Exception {
        return until(null, format, args);
    }

    /**
     * Interrupts a command that repeats for ever once it has printed a line with the words, unless they are null.
     * Commands run one at a time, since they share static state and name their clients by the millisecond.
     */
    static synchronized String until(String words, String format, Object... args) throws Exception {
        PrintStream usual = System.err;
        Thread caller = Thread.currentThread();
        var output = new ByteArrayOutputStream();
        var interrupted = new AtomicBoolean();
        var capture = new PrintStream(new OutputStream() {
            @Override
            public void write(int b) throws IOException {
                (Thread.currentThread() == caller ? output : usual).write(b);
                if (words != null && b == '\n' && Thread.currentThread() == caller && !interrupted.get() && output.toString(UTF_8).contains(words)) {
                    interrupted.set(true);
                    caller.interrupt();
                }
            }
        }, true, UTF_8);
        System.setOut(capture);
        System.setErr(capture);
        try {
            // Commands are made anew, since some keep a client that they have shut down. Each generation has its own name for the list.
            var commands = MQAdminStartup.class.getDeclaredField(Scenario.JAVA5 ? "SUB_COMMANDS" : "subCommandList");
            commands.setAccessible(true);
            ((List<?>) commands.get(null)).clear();
            initCommand(new GetConsumerStatusCommand()); // shipped, but left out of the list
            main((format.formatted(args) + " -n " + System.getProperty("rocketmq.namesrv.addr")).split(" "));
        } finally {
            System.setOut(usual);
            System.setErr(usual);
        }
        return output.toString(UTF_8).replaceAll("(?m)^\tat .*\n", "");
    }
}
