import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.FutureTask;
import org.apache.paimon.Snapshot;
import org.apache.paimon.catalog.Catalog;
import org.apache.paimon.catalog.CatalogContext;
import org.apache.paimon.catalog.CatalogFactory;
import org.apache.paimon.catalog.Identifier;
import org.apache.paimon.options.ExpireConfig;
import org.apache.paimon.options.Options;
import org.apache.paimon.rest.RESTApi;
import org.apache.paimon.schema.Schema;
import org.apache.paimon.schema.SchemaChange;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.TableSnapshot;

/** Runs a {@link Scenario} whose steps name tables of one catalog. The first step opens it. */
public final class CatalogPeer {
    private static final ObjectMapper JSON = new ObjectMapper();

    private Catalog catalog;
    private CatalogLocks locks;
    private FutureTask<Void> commits;

    public static void main(String[] arguments) throws Exception {
        Scenario.play(arguments, new CatalogPeer()::run);
    }

    static Catalog open(Map<String, String> options) {
        return CatalogFactory.createCatalog(CatalogContext.create(Options.fromMap(options)));
    }

    private Object run(JsonNode step) throws Exception {
        String database = step.path("database").asText();
        Identifier name = step.has("name") ? Identifier.fromString(step.get("name").asText()) : null;
        String op = step.get("op").asText();
        switch (op) {
            case "open" -> {
                // Libraries may print to standard output, which carries the answers.
                System.setOut(System.err);
                catalog = open(Scenario.pairs(step.get("options")));
                locks = new CatalogLocks(Scenario.pairs(step.get("options")));
            }
            case "createDatabase" -> catalog.createDatabase(database, false);
            case "dropDatabase" -> catalog.dropDatabase(database, false, step.get("cascade").asBoolean());
            case "createTable" -> catalog.createTable(name, schema(step), false);
            case "alter" -> catalog.alterTable(name, changes(step), false);
            case "rename" -> catalog.renameTable(name, Identifier.fromString(step.get("to").asText()), false);
            case "dropTable" -> catalog.dropTable(name, false);
            case "write" -> TableRows.write(table(name), step.get("commits"));
            case "overwrite" -> TableRows.overwrite(table(name), step.get("rows"));
            case "compact" -> TableRows.compact(table(name));
            case "expire" -> {
                var config = ExpireConfig.builder().snapshotRetainMin(1).snapshotRetainMax(1);
                table(name).newExpireSnapshots().config(config.build()).expire();
            }
            case "rollback" -> table(name).rollbackTo(step.get("snapshot").asLong());
            case "startCommits" -> startCommits(table(name), step.get("commits"));
            case "finishCommits" -> commits.get();
            case "holdLock" -> locks.hold(name);
            case "releaseLock" -> locks.release();
            case "createForeignTable" -> new HiveView(catalog).createForeignTable(name);
            default -> {
                return switch (op) {
                    case "databases" -> catalog.listDatabases();
                    case "tables" -> catalog.listTables(database);
                    case "schema" -> JSON.readTree(table(name).schema().toString());
                    case "location" -> table(name).location().toString();
                    case "read" -> TableRows.read(table(name));
                    case "partitions" -> JSON.readTree(RESTApi.toJson(catalog.listPartitions(name)));
                    case "latestSnapshot" -> latestSnapshot(name);
                    case "tryLock" -> locks.canAcquire(name, step.get("millis").asLong());
                    case "hiveTable" -> new HiveView(catalog).table(name);
                    case "hivePartitions" -> new HiveView(catalog).partitions(name);
                    case "hiveLocks" -> new HiveView(catalog).locks();
                    default -> throw new IllegalArgumentException("unknown op " + op);
                };
            }
        }
        return null;
    }

    private FileStoreTable table(Identifier name) throws Exception {
        return (FileStoreTable) catalog.getTable(name);
    }

    private static Schema schema(JsonNode step) {
        Schema.Builder schema = Schema.newBuilder();
        for (JsonNode column : step.get("columns")) {
            schema.column(column.get("name").asText(), Scenario.type(column));
        }
        return schema.primaryKey(Scenario.strings(step.get("primaryKey")))
                .partitionKeys(Scenario.strings(step.get("partitionBy")))
                .options(Scenario.pairs(step.get("options")))
                .comment(step.get("comment").textValue())
                .build();
    }

    private static List<SchemaChange> changes(JsonNode step) throws Exception {
        List<SchemaChange> changes = new ArrayList<>();
        for (JsonNode change : step.get("changes")) {
            changes.add(RESTApi.fromJson(change.toString(), SchemaChange.class));
        }
        return changes;
    }

    private JsonNode latestSnapshot(Identifier name) throws Exception {
        Snapshot latest =
                catalog.supportsVersionManagement()
                        ? catalog.loadSnapshot(name).map(TableSnapshot::snapshot).orElse(null)
                        : table(name).latestSnapshot().orElse(null);
        return latest == null ? null : JSON.readTree(latest.toJson());
    }

    private void startCommits(FileStoreTable table, JsonNode rowLists) {
        if (commits != null && !commits.isDone()) {
            throw new IllegalStateException("the previous commits have not finished");
        }
        commits =
                new FutureTask<>(
                        () -> {
                            TableRows.write(table, rowLists);
                            return null;
                        });
        new Thread(commits).start();
    }
}
