import com.fasterxml.jackson.databind.JsonNode;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.UUID;
import org.apache.paimon.append.AppendCompactCoordinator;
import org.apache.paimon.append.AppendCompactTask;
import org.apache.paimon.data.InternalRow;
import org.apache.paimon.disk.IOManager;
import org.apache.paimon.manifest.BucketEntry;
import org.apache.paimon.operation.BaseAppendFileStoreWrite;
import org.apache.paimon.table.BucketMode;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.sink.BatchTableCommit;
import org.apache.paimon.table.sink.BatchTableWrite;
import org.apache.paimon.table.sink.BatchWriteBuilder;
import org.apache.paimon.table.sink.CommitMessage;
import org.apache.paimon.table.source.ReadBuilder;

/** Reads and changes a table that a catalog has opened, so that commits go through the catalog. */
final class TableRows {
    static List<Object> read(FileStoreTable table) throws Exception {
        ReadBuilder builder = table.newReadBuilder();
        List<Object> rows = new ArrayList<>();
        try (var reader = builder.newRead().createReader(builder.newScan().plan())) {
            reader.forEachRemaining(row -> rows.add(Values.toJson(table.rowType(), row)));
        }
        return rows;
    }

    /** Each commit has a new writer, which sees what others have committed meanwhile. */
    static void write(FileStoreTable table, JsonNode commits) throws Exception {
        for (JsonNode rows : commits) {
            commit(table, table.newBatchWriteBuilder(), rows);
        }
    }

    static void overwrite(FileStoreTable table, JsonNode rows) throws Exception {
        commit(table, table.newBatchWriteBuilder().withOverwrite(), rows);
    }

    static void compact(FileStoreTable stored) throws Exception {
        FileStoreTable table =
                stored.copy(Map.of("write-only", "false", "compaction.min.file-num", "2"));
        BatchWriteBuilder builder = table.newBatchWriteBuilder();
        try (IOManager spills = Scenario.spillDirectory();
                BatchTableWrite write = builder.newWrite();
                BatchTableCommit commit = builder.newCommit()) {
            write.withIOManager(spills);
            if (table.bucketMode() == BucketMode.BUCKET_UNAWARE) {
                commit.commit(compactWithoutBuckets(table));
                return;
            }
            for (BucketEntry entry : table.newSnapshotReader().bucketEntries()) {
                write.compact(entry.partition(), entry.bucket(), true);
            }
            commit.commit(write.prepareCommit());
        }
    }

    private static List<CommitMessage> compactWithoutBuckets(FileStoreTable table) throws Exception {
        var write = (BaseAppendFileStoreWrite) table.store().newWrite("peer");
        List<CommitMessage> messages = new ArrayList<>();
        for (AppendCompactTask task : new AppendCompactCoordinator(table, false).run()) {
            messages.add(task.doCompact(table, write));
        }
        write.close();
        return messages;
    }

    private static void commit(FileStoreTable table, BatchWriteBuilder builder, JsonNode rows)
            throws Exception {
        String user = UUID.randomUUID().toString();
        try (IOManager spills = Scenario.spillDirectory();
                BatchTableWrite write = builder.newWrite();
                BatchTableCommit commit = builder.newCommit();
                Placement placement =
                        new Placement(
                                table, user, 1, (row, partition, bucket) -> write.write(row, bucket))) {
            write.withIOManager(spills);
            for (JsonNode row : rows) {
                placement.place((InternalRow) Values.fromJson(table.rowType(), row));
            }
            commit.commit(write.prepareCommit());
        }
    }
}
