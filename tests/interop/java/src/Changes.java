import com.fasterxml.jackson.databind.JsonNode;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.paimon.data.GenericRow;
import org.apache.paimon.disk.IOManager;
import org.apache.paimon.fs.Path;
import org.apache.paimon.fs.local.LocalFileIO;
import org.apache.paimon.manifest.BucketEntry;
import org.apache.paimon.options.ExpireConfig;
import org.apache.paimon.schema.FileSystemSchemaManager;
import org.apache.paimon.schema.Schema;
import org.apache.paimon.schema.SchemaChange;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.FileStoreTableFactory;
import org.apache.paimon.table.sink.BatchTableCommit;
import org.apache.paimon.table.sink.BatchTableWrite;
import org.apache.paimon.table.sink.BatchWriteBuilder;
import org.apache.paimon.table.sink.StreamTableCommit;
import org.apache.paimon.table.sink.StreamTableWrite;
import org.apache.paimon.table.sink.StreamWriteBuilder;
import org.apache.paimon.types.DataType;
import org.apache.paimon.types.RowKind;
import org.apache.paimon.utils.JsonSerdeUtil;

/** The steps that change a table. */
final class Changes {
    /** The step's table, with its {@code options} applied for this step only. */
    static FileStoreTable open(JsonNode step) {
        return FileStoreTableFactory.create(LocalFileIO.create(), path(step)).copy(options(step));
    }

    static IOManager spillDirectory() throws Exception {
        java.io.File directory = Files.createTempDirectory("paimon-peer").toFile();
        directory.deleteOnExit();
        return IOManager.create(directory.getPath());
    }

    static void create(JsonNode step) throws Exception {
        Schema.Builder schema = Schema.newBuilder();
        for (JsonNode column : step.get("columns")) {
            String defaultValue = column.path("default").textValue();
            schema.column(column.get("name").asText(), type(column), null, defaultValue);
        }
        schema.primaryKey(strings(step.path("primaryKey")))
                .partitionKeys(strings(step.path("partitionBy")))
                .options(options(step));
        new FileSystemSchemaManager(LocalFileIO.create(), path(step)).createTable(schema.build());
    }

    static void alter(JsonNode step) throws Exception {
        List<SchemaChange> changes = new ArrayList<>();
        for (JsonNode change : step.get("changes")) {
            String name = change.get("name").asText();
            String[] field = name.split("\\.");
            String to = change.path("to").asText();
            changes.add(
                    switch (change.get("change").asText()) {
                        case "add" -> SchemaChange.addColumn(field, type(change), null, null);
                        case "drop" -> SchemaChange.dropColumn(field);
                        case "rename" -> SchemaChange.renameColumn(field, to);
                        case "retype" -> SchemaChange.updateColumnType(field, type(change), true);
                        case "option" -> SchemaChange.setOption(name, to);
                        default -> throw new IllegalArgumentException("unknown " + change);
                    });
        }
        open(step).schemaManager().commitChanges(changes);
    }

    /** Each of {@code commits} is a list of {@code [kind, row]}. Dynamic tables need a bucket. */
    static void write(JsonNode step) throws Exception {
        FileStoreTable table = open(step);
        StreamWriteBuilder builder = table.newStreamWriteBuilder();
        try (IOManager spills = spillDirectory();
                StreamTableWrite write = builder.newWrite();
                StreamTableCommit commit = builder.newCommit()) {
            write.withIOManager(spills);
            long identifier = 0;
            for (JsonNode changes : step.get("commits")) {
                for (JsonNode change : changes) {
                    GenericRow row = (GenericRow) Values.fromJson(table.rowType(), change.get(1));
                    row.setRowKind(RowKind.fromShortString(change.get(0).asText()));
                    if (step.has("bucket")) {
                        write.write(row, step.get("bucket").asInt());
                    } else {
                        write.write(row);
                    }
                }
                identifier++;
                commit.commit(identifier, write.prepareCommit(true, identifier));
            }
        }
    }

    static void compact(JsonNode step) throws Exception {
        FileStoreTable table = open(step).copy(Map.of("write-only", "false"));
        BatchWriteBuilder builder = table.newBatchWriteBuilder();
        try (IOManager spills = spillDirectory();
                BatchTableWrite write = builder.newWrite();
                BatchTableCommit commit = builder.newCommit()) {
            write.withIOManager(spills);
            for (BucketEntry entry : table.newSnapshotReader().bucketEntries()) {
                write.compact(entry.partition(), entry.bucket(), step.path("full").asBoolean());
            }
            commit.commit(write.prepareCommit());
        }
    }

    /** Keeps only the latest snapshot, and deletes the files that it does not need. */
    static void expire(JsonNode step) {
        ExpireConfig config =
                ExpireConfig.builder()
                        .snapshotRetainMin(1)
                        .snapshotRetainMax(1)
                        .snapshotMaxDeletes(Integer.MAX_VALUE)
                        .build();
        open(step).newExpireSnapshots().config(config).expire();
    }

    static List<String> strings(JsonNode array) {
        List<String> strings = new ArrayList<>();
        array.forEach(item -> strings.add(item.asText()));
        return strings;
    }

    private static Path path(JsonNode step) {
        return new Path(step.get("table").asText());
    }

    private static DataType type(JsonNode column) {
        return JsonSerdeUtil.fromJson(column.get("type").toString(), DataType.class);
    }

    private static Map<String, String> options(JsonNode step) {
        Map<String, String> options = new HashMap<>();
        step.path("options").properties().forEach(e -> options.put(e.getKey(), e.getValue().asText()));
        return options;
    }
}
