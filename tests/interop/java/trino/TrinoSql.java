import io.trino.plugin.iceberg.IcebergPlugin;
import io.trino.spi.type.TimeZoneKey;
import io.trino.testing.MaterializedResult;
import io.trino.testing.MaterializedRow;
import io.trino.testing.StandaloneQueryRunner;
import io.trino.testing.TestingSession;
import java.util.HashMap;
import java.util.Map;

/** Runs statements, and adds catalogs of the Iceberg connector. */
public final class TrinoSql {
    public static void main(String[] arguments) throws Exception {
        var session = TestingSession.testSessionBuilder().setTimeZoneKey(TimeZoneKey.UTC_KEY).build();
        var trino = new StandaloneQueryRunner(session);
        trino.installPlugin(new IcebergPlugin());
        Answers.serve(
                request -> {
                    if (request.has("catalog")) {
                        Map<String, String> options = new HashMap<>();
                        request.get("options")
                                .properties()
                                .forEach(own -> options.put(own.getKey(), own.getValue().asText()));
                        trino.createCatalog(request.get("catalog").asText(), "iceberg", options);
                        return true;
                    }
                    MaterializedResult result = trino.execute(request.get("sql").asText());
                    if (result.getUpdateType().isPresent()) {
                        return true;
                    }
                    Object rows = Answers.plain(result.getMaterializedRows(), TrinoSql::unwrap);
                    return Map.of("columns", result.getColumnNames(), "rows", rows);
                });
    }

    private static Object unwrap(Object value) {
        return value instanceof MaterializedRow row ? row.getFields() : value;
    }
}
