import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.text.Normalizer;

/** Private telemetry for an app. In a package, rename the functions in telemetry_jni.c to match. */
public final class Telemetry {
    /** Publishes at QoS 1 with the app's MQTT client, and returns once the broker acknowledges. */
    public interface Publisher {
        void publish(String topic, byte[] frame) throws IOException;
    }

    // From tinyldp/status.h.
    private static final int OK = 0;
    private static final int BUDGET_EXHAUSTED = 4;

    static {
        System.loadLibrary("telemetry");
    }

    private Telemetry() {}

    /** Creates the state. Call it once, at first install. */
    public static synchronized void provision(String path) throws IOException {
        check(nativeProvision(path));
    }

    public static synchronized void open(String path) throws IOException {
        check(nativeOpen(path));
    }

    /** Noises and queues an emoji. Returns false if the budget is spent. */
    public static synchronized boolean reportEmoji(String emoji) throws IOException {
        String label = Normalizer.normalize(emoji, Normalizer.Form.NFC);
        int status = nativeReportEmoji(label.getBytes(StandardCharsets.UTF_8));
        if (status == BUDGET_EXHAUSTED) {
            return false;
        }
        check(status);
        return true;
    }

    /** Publishes what is queued. */
    public static synchronized void flush(Publisher publisher) throws IOException {
        check(nativeFlush(publisher));
    }

    private static void check(int status) throws IOException {
        if (status != OK) {
            throw new IOException("tinyldp status " + status + "; see tinyldp/status.h");
        }
    }

    private static native int nativeProvision(String path);

    private static native int nativeOpen(String path);

    private static native int nativeReportEmoji(byte[] utf8);

    private static native int nativeFlush(Publisher publisher) throws IOException;
}
