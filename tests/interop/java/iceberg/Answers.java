import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.math.BigDecimal;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.time.LocalDateTime;
import java.time.LocalTime;
import java.time.OffsetDateTime;
import java.time.ZoneOffset;
import java.time.ZonedDateTime;
import java.time.format.DateTimeFormatter;
import java.util.Arrays;
import java.util.Base64;
import java.util.List;
import java.util.Map;
import java.util.function.UnaryOperator;

/** Answers each JSON line of the input with one that has a result or an error. */
final class Answers {
    interface Step {
        Object run(JsonNode request) throws Exception;
    }

    static void serve(Step step) throws Exception {
        // Libraries print to standard output, which carries the answers.
        PrintStream out = new PrintStream(new FileOutputStream(FileDescriptor.out), true, StandardCharsets.UTF_8);
        System.setOut(System.err);
        ObjectMapper json = new ObjectMapper();
        var in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = in.readLine()) != null; ) {
            Map<String, Object> answer;
            try {
                answer = Map.of("result", step.run(json.readTree(line)));
            } catch (Exception | AssertionError error) {
                StringWriter trace = new StringWriter();
                error.printStackTrace(new PrintWriter(trace));
                answer = Map.of("error", trace.toString());
            }
            out.println(json.writeValueAsString(answer));
        }
        System.exit(0);
    }

    /** A value as JSON can hold it exactly. {@code unwrap} turns an engine's row into a list. */
    static Object plain(Object wrapped, UnaryOperator<Object> unwrap) {
        Object value = unwrap.apply(wrapped);
        if (value == null || value instanceof Boolean) {
            return value;
        } else if (value instanceof List<?> list) {
            return list.stream().map(item -> plain(item, unwrap)).toList();
        } else if (value instanceof Map<?, ?> map) {
            var pairs = map.entrySet().stream().map(own -> Arrays.asList(own.getKey(), own.getValue()));
            return plain(pairs.toList(), unwrap);
        } else if (value instanceof ByteBuffer buffer) {
            byte[] bytes = new byte[buffer.remaining()];
            buffer.duplicate().get(bytes);
            return plain(bytes, unwrap);
        } else if (value instanceof byte[] bytes) {
            return Base64.getEncoder().encodeToString(bytes);
        } else if (value instanceof ZonedDateTime time) {
            return plain(time.toOffsetDateTime(), unwrap);
        } else if (value instanceof OffsetDateTime time) {
            return plain(time.withOffsetSameInstant(ZoneOffset.UTC).toLocalDateTime(), unwrap);
        } else if (value instanceof LocalDateTime time) {
            return DateTimeFormatter.ISO_LOCAL_DATE_TIME.format(time);
        } else if (value instanceof LocalTime time) {
            return DateTimeFormatter.ISO_LOCAL_TIME.format(time);
        } else if (value instanceof BigDecimal number) {
            return number.toPlainString();
        }
        return value instanceof Integer || value instanceof Long ? value : value.toString();
    }
}
