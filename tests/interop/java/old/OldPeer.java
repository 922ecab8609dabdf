import com.fasterxml.jackson.databind.JsonNode;
import java.util.ArrayList;
import java.util.List;
import org.apache.paimon.disk.IOManager;
import org.apache.paimon.fs.Path;
import org.apache.paimon.fs.local.LocalFileIO;
import org.apache.paimon.schema.Schema;
import org.apache.paimon.schema.SchemaManager;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.FileStoreTableFactory;
import org.apache.paimon.table.sink.BatchTableCommit;
import org.apache.paimon.table.sink.BatchTableWrite;
import org.apache.paimon.table.sink.BatchWriteBuilder;
import org.apache.paimon.table.sink.StreamTableCommit;
import org.apache.paimon.table.sink.StreamTableWrite;
import org.apache.paimon.table.sink.StreamWriteBuilder;
import org.apache.paimon.table.source.DataSplit;
import org.apache.paimon.table.source.ReadBuilder;

/** Runs the steps create, write, compact, rollback, dump and compare of a {@link Scenario} against Paimon 0.8 to 2.0. */
public final class OldPeer {
    public static void main(String[] arguments) throws Exception {
        Scenario.play(arguments, OldPeer::run);
    }

    private static Object run(JsonNode step) throws Exception {
        Path path = new Path(step.get("table").asText());
        String op = step.get("op").asText();
        if (op.equals("create")) {
            return create(path, step);
        }
        FileStoreTable table =
                FileStoreTableFactory.create(LocalFileIO.create(), path)
                        .copy(Scenario.pairs(step.path("options")));
        return switch (op) {
            case "write" -> write(table, step);
            case "compact" -> compact(table);
            case "rollback" -> {
                table.rollbackTo(step.get("snapshot").asLong());
                yield true;
            }
            case "compare" -> Comparison.run(table, step);
            case "dump" -> dump(table);
            default -> throw new IllegalArgumentException("unknown op " + op);
        };
    }

    private static long create(Path path, JsonNode step) throws Exception {
        Schema.Builder schema = Schema.newBuilder();
        for (JsonNode column : step.get("columns")) {
            schema.column(column.get("name").asText(), Scenario.type(column));
        }
        schema.primaryKey(Scenario.strings(step.path("primaryKey")))
                .partitionKeys(Scenario.strings(step.path("partitionBy")))
                .options(Scenario.pairs(step.path("options")));
        return new SchemaManager(LocalFileIO.create(), path).createTable(schema.build()).id();
    }

    /** A dynamic table gets all rows in bucket 0, with its hash index. */
    private static long write(FileStoreTable table, JsonNode step) throws Exception {
        boolean isDynamic = !table.primaryKeys().isEmpty() && table.coreOptions().bucket() == -1;
        StreamWriteBuilder builder = table.newStreamWriteBuilder();
        long identifier = 0;
        try (IOManager spills = Scenario.spillDirectory();
                StreamTableWrite write = builder.newWrite();
                StreamTableCommit commit = builder.newCommit()) {
            write.withIOManager(spills);
            for (JsonNode changes : step.get("commits")) {
                for (JsonNode change : changes) {
                    if (isDynamic) {
                        write.write(Scenario.row(table.rowType(), change), 0);
                    } else {
                        write.write(Scenario.row(table.rowType(), change));
                    }
                }
                identifier++;
                commit.commit(identifier, write.prepareCommit(true, identifier));
            }
        }
        return identifier;
    }

    /** A full compaction of a table with buckets. */
    private static int compact(FileStoreTable table) throws Exception {
        BatchWriteBuilder builder = table.newBatchWriteBuilder();
        try (IOManager spills = Scenario.spillDirectory();
                BatchTableWrite write = builder.newWrite();
                BatchTableCommit commit = builder.newCommit()) {
            write.withIOManager(spills);
            List<DataSplit> splits = table.newSnapshotReader().read().dataSplits();
            for (DataSplit split : splits) {
                write.compact(split.partition(), split.bucket(), true);
            }
            commit.commit(write.prepareCommit());
            return splits.size();
        }
    }

    private static List<Object> dump(FileStoreTable table) throws Exception {
        ReadBuilder builder = table.newReadBuilder();
        List<Object> rows = new ArrayList<>();
        builder.newRead()
                .createReader(builder.newScan().plan())
                .forEachRemaining(row -> rows.add(Values.toJson(table.rowType(), row)));
        return rows;
    }
}
