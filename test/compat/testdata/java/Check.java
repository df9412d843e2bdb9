import java.util.*;
import java.util.regex.Pattern;

/** Assertions. */
class Check {
    /** This deadline only keeps a broken scenario from hanging. */
    static final long DEADLINE_MILLIS = 45_000;

    interface Step {
        void run() throws Exception;
    }

    static void that(boolean holds, String otherwise) {
        if (!holds) {
            throw new AssertionError(otherwise);
        }
    }

    /** Compares as text, so that the widths of numbers and the kinds of lists do not matter. */
    static void equal(String what, Object got, Object want) {
        that(String.valueOf(got).equals(String.valueOf(want)), what + ": got " + got + ", want " + want);
    }

    static void between(String what, double got, double least, double most) {
        that(least <= got && got <= most, "%s: got %.2f, want %.2f to %.2f".formatted(what, got, least, most));
    }

    static void contains(String text, String... parts) {
        for (String part : parts) {
            that(text.contains(part), "no \"" + part + "\" in:\n" + text);
        }
    }

    static void lacks(String text, String part) {
        that(!text.contains(part), "\"" + part + "\" in:\n" + text);
    }

    /** Requires a line that begins with these columns, each a regular expression. */
    static void row(String table, Object... columns) {
        String line = String.join(" +", Arrays.stream(columns).map(String::valueOf).toList());
        that(Pattern.compile("(?m)^\\s*" + line + "( |$)").matcher(table).find(), "no row " + Arrays.toString(columns) + " in:\n" + table);
    }

    /** Requires the step to fail with this response code. */
    static void refused(String what, int code, Step step) {
        try {
            step.run();
        } catch (Exception e) {
            String causes = "";
            for (Throwable cause = e; cause != null; cause = cause.getCause()) {
                causes += cause + "\n";
            }
            that(causes.contains("CODE: " + code + " "), what + ": want code " + code + ", got " + causes);
            return;
        }
        throw new AssertionError(what + " was accepted");
    }

    /** Repeats the step until it passes. */
    static void eventually(Step step) throws Exception {
        for (long deadline = now() + DEADLINE_MILLIS; ; Thread.sleep(200)) {
            try {
                step.run();
                return;
            } catch (AssertionError | Exception e) {
                if (now() > deadline) {
                    throw e;
                }
            }
        }
    }

    static long now() {
        return System.currentTimeMillis();
    }

    /** Returns a time that is later than every earlier send, and earlier than every later one. */
    static long moment() throws InterruptedException {
        Thread.sleep(20);
        long moment = now();
        Thread.sleep(20);
        return moment;
    }
}
