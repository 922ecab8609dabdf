import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Collections;
import java.util.Map;

/**
 * Runs a scenario against Apache Paimon.
 *
 * <p>A scenario has one JSON object per line, each a step with an {@code op} and a {@code table}
 * directory. It comes from the file named by the argument, or from standard input. Each step prints
 * one line: {@code {"result": ...}} or {@code {"error": ...}}.
 */
public final class Peer {
    static final ObjectMapper JSON =
            new ObjectMapper().enable(DeserializationFeature.USE_BIG_DECIMAL_FOR_FLOATS);

    public static void main(String[] arguments) throws Exception {
        PrintStream out = new PrintStream(System.out, true, StandardCharsets.UTF_8);
        boolean hasFailed = false;
        try (BufferedReader steps =
                arguments.length > 0
                        ? Files.newBufferedReader(Path.of(arguments[0]))
                        : new BufferedReader(
                                new InputStreamReader(System.in, StandardCharsets.UTF_8))) {
            for (String line = steps.readLine(); line != null; line = steps.readLine()) {
                Map<String, Object> answer;
                try {
                    answer = Collections.singletonMap("result", run(JSON.readTree(line)));
                } catch (Exception failure) {
                    StringWriter trace = new StringWriter();
                    failure.printStackTrace(new PrintWriter(trace));
                    answer = Map.of("error", trace.toString());
                    hasFailed = true;
                }
                out.println(JSON.writeValueAsString(answer));
            }
        }
        System.exit(hasFailed ? 1 : 0);
    }

    private static Object run(JsonNode step) throws Exception {
        String op = step.get("op").asText();
        switch (op) {
            case "create" -> Changes.create(step);
            case "alter" -> Changes.alter(step);
            case "write" -> Changes.write(step);
            case "compact" -> Changes.compact(step);
            case "expire" -> Changes.expire(step);
            default -> {
                return switch (op) {
                    case "dump" -> Inspections.dump(step);
                    case "files" -> Inspections.files(step);
                    case "options" -> Inspections.options();
                    case "sums" -> Inspections.sums(step);
                    case "ingest" -> TimedIngest.run(step);
                    default -> throw new IllegalArgumentException("unknown op " + op);
                };
            }
        }
        return null;
    }
}
