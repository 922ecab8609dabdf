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
import java.util.ArrayList;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.paimon.data.GenericRow;
import org.apache.paimon.disk.IOManager;
import org.apache.paimon.types.DataType;
import org.apache.paimon.types.RowKind;
import org.apache.paimon.types.RowType;
import org.apache.paimon.utils.JsonSerdeUtil;

/**
 * A scenario has one JSON object per line, each a step with an {@code op} and a {@code table}
 * directory. It comes from the file named by the argument, or from standard input. Each step prints
 * one line: {@code {"result": ...}} or {@code {"error": ...}}.
 */
final class Scenario {
    private static final ObjectMapper JSON =
            new ObjectMapper().enable(DeserializationFeature.USE_BIG_DECIMAL_FOR_FLOATS);

    interface Steps {
        Object run(JsonNode step) throws Exception;
    }

    static void play(String[] arguments, Steps steps) throws Exception {
        PrintStream out = new PrintStream(System.out, true, StandardCharsets.UTF_8);
        boolean hasFailed = false;
        try (BufferedReader lines =
                arguments.length > 0
                        ? Files.newBufferedReader(Path.of(arguments[0]))
                        : new BufferedReader(
                                new InputStreamReader(System.in, StandardCharsets.UTF_8))) {
            for (String line = lines.readLine(); line != null; line = lines.readLine()) {
                Map<String, Object> answer;
                try {
                    answer = Collections.singletonMap("result", steps.run(JSON.readTree(line)));
                } catch (Exception | LinkageError failure) {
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

    static IOManager spillDirectory() throws Exception {
        java.io.File directory = Files.createTempDirectory("paimon-peer").toFile();
        directory.deleteOnExit();
        return IOManager.create(directory.getPath());
    }

    static List<String> strings(JsonNode array) {
        List<String> strings = new ArrayList<>();
        array.forEach(item -> strings.add(item.asText()));
        return strings;
    }

    static Map<String, String> pairs(JsonNode object) {
        Map<String, String> pairs = new HashMap<>();
        object.properties().forEach(pair -> pairs.put(pair.getKey(), pair.getValue().asText()));
        return pairs;
    }

    static DataType type(JsonNode column) {
        return JsonSerdeUtil.fromJson(column.get("type").toString(), DataType.class);
    }

    /** A change is {@code [kind, row]}. */
    static GenericRow row(RowType type, JsonNode change) {
        GenericRow row = (GenericRow) Values.fromJson(type, change.get(1));
        row.setRowKind(RowKind.fromShortString(change.get(0).asText()));
        return row;
    }
}
