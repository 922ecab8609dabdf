import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Base64;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.ql.DriverFactory;
import org.apache.hadoop.hive.ql.IDriver;
import org.apache.hadoop.hive.ql.processors.CommandProcessorResponse;
import org.apache.hadoop.hive.ql.session.SessionState;
import org.apache.hadoop.hive.serde2.FetchFormatter;
import org.apache.hadoop.hive.serde2.SerDeUtils;
import org.apache.hadoop.hive.serde2.objectinspector.ListObjectInspector;
import org.apache.hadoop.hive.serde2.objectinspector.MapObjectInspector;
import org.apache.hadoop.hive.serde2.objectinspector.ObjectInspector;
import org.apache.hadoop.hive.serde2.objectinspector.PrimitiveObjectInspector;
import org.apache.hadoop.hive.serde2.objectinspector.StructField;
import org.apache.hadoop.hive.serde2.objectinspector.StructObjectInspector;
import org.apache.hadoop.util.StringUtils;

/**
 * A session of Hive, whose settings are system properties. Each line of its input is a query, and is
 * answered with the rows or the error, as JSON.
 */
public final class HiveSql implements FetchFormatter<Object> {
    public static void main(String[] arguments) throws Exception {
        // Hive prints to standard output, which carries the answers.
        PrintStream out = new PrintStream(System.out, true, "UTF-8");
        System.setOut(System.err);
        HiveConf settings = new HiveConf();
        settings.set(SerDeUtils.LIST_SINK_OUTPUT_FORMATTER, HiveSql.class.getName());
        SessionState.start(settings);
        ObjectMapper json = new ObjectMapper();
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in, "UTF-8"));
        for (String line; (line = in.readLine()) != null; ) {
            Map<String, Object> answer = new LinkedHashMap<>();
            try {
                answer.put("result", run(settings, line));
            } catch (Exception error) {
                answer.put("error", StringUtils.stringifyException(error));
            }
            out.println(json.writeValueAsString(answer));
        }
        System.exit(0);
    }

    private static List<Object> run(HiveConf settings, String query) throws Exception {
        IDriver driver = DriverFactory.newDriver(settings);
        CommandProcessorResponse response = driver.run(query);
        if (response.getResponseCode() != 0) {
            throw new IllegalStateException(response.getErrorMessage(), response.getException());
        }
        List<Object> rows = new ArrayList<>();
        for (List<Object> page = new ArrayList<>(); driver.getResults(page); page.clear()) {
            rows.addAll(page);
        }
        driver.close();
        return rows;
    }

    @Override
    public void initialize(Configuration conf, Properties properties) {}

    @Override
    public void close() {}

    /** A row is a list of its values, as Hive gives its columns no names here. */
    @Override
    public Object convert(Object row, ObjectInspector type) {
        return new ArrayList<>(((Map<?, ?>) plain(row, type)).values());
    }

    private static Object plain(Object value, ObjectInspector type) {
        if (value == null) {
            return null;
        } else if (type instanceof StructObjectInspector) {
            StructObjectInspector struct = (StructObjectInspector) type;
            Map<String, Object> members = new LinkedHashMap<>();
            for (StructField field : struct.getAllStructFieldRefs()) {
                Object member = struct.getStructFieldData(value, field);
                members.put(field.getFieldName(), plain(member, field.getFieldObjectInspector()));
            }
            return members;
        } else if (type instanceof ListObjectInspector) {
            ListObjectInspector list = (ListObjectInspector) type;
            List<Object> items = new ArrayList<>();
            for (Object item : list.getList(value)) {
                items.add(plain(item, list.getListElementObjectInspector()));
            }
            return items;
        } else if (type instanceof MapObjectInspector) {
            MapObjectInspector map = (MapObjectInspector) type;
            List<Object> pairs = new ArrayList<>();
            for (Map.Entry<?, ?> entry : map.getMap(value).entrySet()) {
                Object key = plain(entry.getKey(), map.getMapKeyObjectInspector());
                pairs.add(Arrays.asList(key, plain(entry.getValue(), map.getMapValueObjectInspector())));
            }
            return pairs;
        }
        PrimitiveObjectInspector primitive = (PrimitiveObjectInspector) type;
        Object own = primitive.getPrimitiveJavaObject(value);
        switch (primitive.getPrimitiveCategory()) {
            case BINARY:
                return Base64.getEncoder().encodeToString((byte[]) own);
            case CHAR:
                return own.toString().trim();
            case TIMESTAMP:
            case TIMESTAMPLOCALTZ:
                return own.toString().replace(" UTC", "").replace(' ', 'T');
            case BOOLEAN:
            case BYTE:
            case SHORT:
            case INT:
            case LONG:
                return own;
            default:
                return own.toString();
        }
    }
}
