import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.MappingIterator;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.File;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.TreeMap;
import org.apache.paimon.data.InternalArray;
import org.apache.paimon.data.InternalMap;
import org.apache.paimon.data.InternalRow;
import org.apache.paimon.predicate.Predicate;
import org.apache.paimon.predicate.PredicateBuilder;
import org.apache.paimon.reader.RecordReader;
import org.apache.paimon.table.Table;
import org.apache.paimon.table.source.ReadBuilder;
import org.apache.paimon.types.ArrayType;
import org.apache.paimon.types.DataType;
import org.apache.paimon.types.MapType;
import org.apache.paimon.types.RowType;

/**
 * Compares a table with the JSON lines in the step's file {@code rows}, value for value. Large
 * tables take too long to dump. The first column is a BIGINT that tells the rows apart.
 */
final class Comparison {
    /** The last file's rows, as a test compares with one file many times. */
    private static Map<Long, InternalRow> loadedRows;

    private static List<Object> loadedFor;

    /**
     * The number of rows read. With {@code ranges: [[column, low, high], ...]}, only those in one
     * of the ranges are read. Null bounds ask for nulls.
     */
    static int run(Table table, JsonNode step) throws Exception {
        RowType type = table.rowType();
        Map<Long, InternalRow> unread = new HashMap<>(load(step.get("rows").asText(), type));
        ReadBuilder builder = table.newReadBuilder();
        if (step.has("ranges")) {
            Predicate filter = filter(type, step.get("ranges"));
            builder.withFilter(filter);
            unread.values().removeIf(row -> !filter.test(row));
        }
        int count = unread.size();
        Map<String, String> differences = new TreeMap<>();
        try (RecordReader<InternalRow> reader =
                builder.newRead().executeFilter().createReader(builder.newScan().plan())) {
            reader.forEachRemaining(row -> check(type, row, unread.remove(row.getLong(0)), differences));
        }
        if (!differences.isEmpty()) {
            throw new IllegalStateException(String.join("\n", differences.values()));
        }
        if (!unread.isEmpty()) {
            throw new IllegalStateException(unread.size() + " of " + count + " rows are missing");
        }
        return count;
    }

    private static Map<Long, InternalRow> load(String path, RowType type) throws Exception {
        if (!List.of(path, type).equals(loadedFor)) {
            loadedRows = new HashMap<>();
            try (MappingIterator<JsonNode> lines =
                    new ObjectMapper().readerFor(JsonNode.class).readValues(new File(path))) {
                while (lines.hasNext()) {
                    InternalRow row = (InternalRow) Values.fromJson(type, lines.next());
                    loadedRows.put(row.getLong(0), row);
                }
            }
            loadedFor = List.of(path, type);
        }
        return loadedRows;
    }

    private static Predicate filter(RowType type, JsonNode ranges) {
        PredicateBuilder builder = new PredicateBuilder(type);
        List<Predicate> choices = new ArrayList<>();
        for (JsonNode range : ranges) {
            int column = type.getFieldIndex(range.get(0).asText());
            Object low = Values.fromJson(type.getTypeAt(column), range.get(1));
            Object high = Values.fromJson(type.getTypeAt(column), range.get(2));
            choices.add(low == null ? builder.isNull(column) : builder.between(column, low, high));
        }
        return PredicateBuilder.or(choices);
    }

    /** Notes the first difference in each column. */
    private static void check(
            RowType type, InternalRow row, InternalRow expected, Map<String, String> differences) {
        if (expected == null) {
            throw new IllegalStateException("row " + row.getLong(0) + " is one too many");
        }
        List<Object> found = members(type, row);
        List<Object> wanted = members(type, expected);
        for (int column = 0; column < found.size(); column++) {
            if (!Objects.equals(found.get(column), wanted.get(column))) {
                String name = type.getFieldNames().get(column);
                differences.putIfAbsent(
                        name,
                        "row %d: %s is %s, not %s"
                                .formatted(row.getLong(0), name, found.get(column), wanted.get(column)));
            }
        }
    }

    /** A value in a form whose {@code equals} compares contents. */
    private static Object comparable(DataType type, Object value) {
        if (value == null) {
            return null;
        }
        return switch (type.getTypeRoot()) {
            case BINARY, VARBINARY -> ByteBuffer.wrap((byte[]) value);
            case ROW -> members((RowType) type, (InternalRow) value);
            case ARRAY -> elements(((ArrayType) type).getElementType(), (InternalArray) value);
            case MAP, MULTISET -> entries(Values.asMap(type), (InternalMap) value);
            default -> value;
        };
    }

    private static List<Object> members(RowType type, InternalRow row) {
        List<Object> members = new ArrayList<>();
        for (int index = 0; index < type.getFieldCount(); index++) {
            DataType member = type.getTypeAt(index);
            members.add(comparable(member, InternalRow.createFieldGetter(member, index).getFieldOrNull(row)));
        }
        return members;
    }

    private static List<Object> elements(DataType type, InternalArray array) {
        InternalArray.ElementGetter getter = InternalArray.createElementGetter(type);
        List<Object> elements = new ArrayList<>();
        for (int index = 0; index < array.size(); index++) {
            elements.add(comparable(type, getter.getElementOrNull(array, index)));
        }
        return elements;
    }

    private static Map<Object, Object> entries(MapType type, InternalMap map) {
        List<Object> keys = elements(type.getKeyType(), map.keyArray());
        List<Object> values = elements(type.getValueType(), map.valueArray());
        Map<Object, Object> entries = new HashMap<>();
        for (int index = 0; index < keys.size(); index++) {
            entries.put(keys.get(index), values.get(index));
        }
        return entries;
    }
}
