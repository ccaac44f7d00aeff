import java.io.IOException;
import java.util.HexFormat;

/** Runs Telemetry on a desktop JVM: Main STATE provision, or Main STATE offline|online. */
public final class Main {
    public static void main(String[] arguments) throws IOException {
        if (arguments[1].equals("provision")) {
            Telemetry.provision(arguments[0]);
            return;
        }
        Telemetry.open(arguments[0]);
        System.out.println(Telemetry.reportEmoji("\u2764\ufe0f") ? "queued" : "budget spent");
        Telemetry.flush((topic, frame) -> {
            if (arguments[1].equals("offline")) {
                throw new IOException("no network");
            }
            System.out.println(topic + " " + HexFormat.of().formatHex(frame));
        });
    }
}
