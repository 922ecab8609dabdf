import com.fasterxml.jackson.databind.JsonNode;
import java.math.BigDecimal;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.LocalTime;
import java.time.format.DateTimeFormatter;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Base64;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.paimon.data.BinaryString;
import org.apache.paimon.data.Decimal;
import org.apache.paimon.data.GenericArray;
import org.apache.paimon.data.GenericMap;
import org.apache.paimon.data.GenericRow;
import org.apache.paimon.data.InternalArray;
import org.apache.paimon.data.InternalMap;
import org.apache.paimon.data.InternalRow;
import org.apache.paimon.data.Timestamp;
import org.apache.paimon.types.ArrayType;
import org.apache.paimon.types.DataField;
import org.apache.paimon.types.DataType;
import org.apache.paimon.types.DataTypes;
import org.apache.paimon.types.DecimalType;
import org.apache.paimon.types.MapType;
import org.apache.paimon.types.MultisetType;
import org.apache.paimon.types.RowType;

/**
 * Paimon's values as JSON: floats and decimals as text, dates and times in ISO form, binaries in
 * base64, and maps as lists of pairs.
 */
final class Values {
    static Object fromJson(DataType type, JsonNode json) {
        if (json == null || json.isNull()) {
            return null;
        }
        String text = json.asText();
        return switch (type.getTypeRoot()) {
            case BOOLEAN -> json.asBoolean();
            case TINYINT -> (byte) json.asInt();
            case SMALLINT -> (short) json.asInt();
            case INTEGER -> json.asInt();
            case BIGINT -> json.asLong();
            case FLOAT -> Float.valueOf(text);
            case DOUBLE -> Double.valueOf(text);
            case CHAR, VARCHAR -> BinaryString.fromString(text);
            case BINARY, VARBINARY -> Base64.getDecoder().decode(text);
            case DECIMAL -> {
                DecimalType decimal = (DecimalType) type;
                yield Decimal.fromBigDecimal(
                        new BigDecimal(text), decimal.getPrecision(), decimal.getScale());
            }
            case DATE -> (int) LocalDate.parse(text).toEpochDay();
            case TIME_WITHOUT_TIME_ZONE -> (int) (LocalTime.parse(text).toNanoOfDay() / 1_000_000);
            case TIMESTAMP_WITHOUT_TIME_ZONE, TIMESTAMP_WITH_LOCAL_TIME_ZONE ->
                    Timestamp.fromLocalDateTime(LocalDateTime.parse(text.replace("Z", "")));
            case ARRAY -> {
                List<Object> elements = new ArrayList<>();
                json.forEach(item -> elements.add(fromJson(((ArrayType) type).getElementType(), item)));
                yield new GenericArray(elements.toArray());
            }
            case MAP, MULTISET -> {
                MapType map = asMap(type);
                Map<Object, Object> entries = new LinkedHashMap<>();
                for (JsonNode pair : json) {
                    entries.put(
                            fromJson(map.getKeyType(), pair.get(0)),
                            fromJson(map.getValueType(), pair.get(1)));
                }
                yield new GenericMap(entries);
            }
            case ROW -> GenericRow.of(
                    ((RowType) type).getFields().stream()
                            .map(field -> fromJson(field.type(), json.get(field.name())))
                            .toArray());
            default -> throw new IllegalArgumentException("no JSON form for " + type);
        };
    }

    static Object toJson(DataType type, Object value) {
        if (value == null) {
            return null;
        }
        return switch (type.getTypeRoot()) {
            case BOOLEAN, TINYINT, SMALLINT, INTEGER, BIGINT -> value;
            case FLOAT, DOUBLE, CHAR, VARCHAR -> value.toString();
            case BINARY, VARBINARY -> Base64.getEncoder().encodeToString((byte[]) value);
            case DECIMAL -> ((Decimal) value).toBigDecimal().toPlainString();
            case DATE -> LocalDate.ofEpochDay((int) value).toString();
            case TIME_WITHOUT_TIME_ZONE -> LocalTime.ofNanoOfDay((int) value * 1_000_000L)
                    .format(DateTimeFormatter.ISO_LOCAL_TIME);
            case TIMESTAMP_WITHOUT_TIME_ZONE, TIMESTAMP_WITH_LOCAL_TIME_ZONE ->
                    ((Timestamp) value).toLocalDateTime().format(DateTimeFormatter.ISO_LOCAL_DATE_TIME);
            case ARRAY -> elements(((ArrayType) type).getElementType(), (InternalArray) value);
            case MAP, MULTISET -> {
                InternalMap map = (InternalMap) value;
                List<Object> keys = elements(asMap(type).getKeyType(), map.keyArray());
                List<Object> values = elements(asMap(type).getValueType(), map.valueArray());
                List<Object> pairs = new ArrayList<>();
                for (int index = 0; index < keys.size(); index++) {
                    pairs.add(Arrays.asList(keys.get(index), values.get(index)));
                }
                yield pairs;
            }
            case ROW -> {
                Map<String, Object> members = new LinkedHashMap<>();
                for (DataField field : ((RowType) type).getFields()) {
                    Object member =
                            InternalRow.createFieldGetter(field.type().copy(true), members.size())
                                    .getFieldOrNull((InternalRow) value);
                    members.put(field.name(), toJson(field.type(), member));
                }
                yield members;
            }
            default -> throw new IllegalArgumentException("no JSON form for " + type);
        };
    }

    private static List<Object> elements(DataType type, InternalArray array) {
        InternalArray.ElementGetter getter = InternalArray.createElementGetter(type);
        List<Object> elements = new ArrayList<>();
        for (int index = 0; index < array.size(); index++) {
            elements.add(toJson(type, getter.getElementOrNull(array, index)));
        }
        return elements;
    }

    static MapType asMap(DataType type) {
        return type instanceof MultisetType multiset
                ? new MapType(multiset.getElementType(), DataTypes.INT())
                : (MapType) type;
    }
}
