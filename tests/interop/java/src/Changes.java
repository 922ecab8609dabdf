import com.fasterxml.jackson.databind.JsonNode;
import java.io.IOException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.paimon.append.AppendCompactCoordinator;
import org.apache.paimon.append.AppendCompactTask;
import org.apache.paimon.catalog.CatalogContext;
import org.apache.paimon.consumer.Consumer;
import org.apache.paimon.data.BinaryRow;
import org.apache.paimon.deletionvectors.Bitmap64DeletionVector;
import org.apache.paimon.deletionvectors.BitmapDeletionVector;
import org.apache.paimon.deletionvectors.DeletionVector;
import org.apache.paimon.deletionvectors.append.BaseAppendDeleteFileMaintainer;
import org.apache.paimon.disk.IOManager;
import org.apache.paimon.fs.FileIO;
import org.apache.paimon.fs.Path;
import org.apache.paimon.fs.local.LocalFileIO;
import org.apache.paimon.io.CompactIncrement;
import org.apache.paimon.io.DataIncrement;
import org.apache.paimon.manifest.BucketEntry;
import org.apache.paimon.manifest.IndexManifestEntry;
import org.apache.paimon.operation.BaseAppendFileStoreWrite;
import org.apache.paimon.operation.LocalOrphanFilesClean;
import org.apache.paimon.options.ExpireConfig;
import org.apache.paimon.options.Options;
import org.apache.paimon.schema.FileSystemSchemaManager;
import org.apache.paimon.schema.Schema;
import org.apache.paimon.schema.SchemaChange;
import org.apache.paimon.table.BucketMode;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.FileStoreTableFactory;
import org.apache.paimon.table.sink.BatchTableCommit;
import org.apache.paimon.table.sink.BatchTableWrite;
import org.apache.paimon.table.sink.BatchWriteBuilder;
import org.apache.paimon.table.sink.CommitMessage;
import org.apache.paimon.table.sink.CommitMessageImpl;
import org.apache.paimon.table.sink.StreamTableCommit;
import org.apache.paimon.table.sink.StreamTableWrite;
import org.apache.paimon.table.sink.StreamWriteBuilder;
import org.apache.paimon.table.sink.TableCommitImpl;
import org.apache.paimon.utils.TimeUtils;

/** The steps that change a table. */
final class Changes {
    /** The step's table, with its {@code options} applied for this step only. */
    static FileStoreTable open(JsonNode step) throws IOException {
        return FileStoreTableFactory.create(fileIO(step), path(step))
                .copy(Scenario.pairs(step.path("options")));
    }

    static void create(JsonNode step) throws Exception {
        Schema.Builder schema = Schema.newBuilder();
        for (JsonNode column : step.get("columns")) {
            String defaultValue = column.path("default").textValue();
            schema.column(column.get("name").asText(), Scenario.type(column), null, defaultValue);
        }
        schema.primaryKey(Scenario.strings(step.path("primaryKey")))
                .partitionKeys(Scenario.strings(step.path("partitionBy")))
                .options(Scenario.pairs(step.path("options")));
        new FileSystemSchemaManager(fileIO(step), path(step)).createTable(schema.build());
    }

    static void alter(JsonNode step) throws Exception {
        List<SchemaChange> changes = new ArrayList<>();
        for (JsonNode change : step.get("changes")) {
            String name = change.get("name").asText();
            String[] field = name.split("\\.");
            String to = change.path("to").asText();
            changes.add(
                    switch (change.get("change").asText()) {
                        case "add" ->
                                SchemaChange.addColumn(field, Scenario.type(change), null, null);
                        case "drop" -> SchemaChange.dropColumn(field);
                        case "rename" -> SchemaChange.renameColumn(field, to);
                        case "retype" ->
                                SchemaChange.updateColumnType(field, Scenario.type(change), true);
                        case "after" ->
                                SchemaChange.updateColumnPosition(SchemaChange.Move.after(name, to));
                        case "default" -> SchemaChange.updateColumnDefaultValue(field, to);
                        case "option" -> SchemaChange.setOption(name, to);
                        default -> throw new IllegalArgumentException("unknown " + change);
                    });
        }
        open(step).schemaManager().commitChanges(changes);
    }

    /** Each of {@code commits} is a list of changes. {@code parallelism} counts the assigners. */
    static void write(JsonNode step) throws Exception {
        FileStoreTable table = open(step);
        StreamWriteBuilder builder = table.newStreamWriteBuilder();
        try (IOManager spills = Scenario.spillDirectory();
                StreamTableWrite write = builder.newWrite();
                StreamTableCommit commit = builder.newCommit();
                Placement placement =
                        new Placement(
                                table,
                                builder.commitUser(),
                                step.path("parallelism").asInt(1),
                                (row, partition, bucket) -> write.write(row, bucket))) {
            write.withIOManager(spills);
            long identifier = 0;
            for (JsonNode changes : step.get("commits")) {
                for (JsonNode change : changes) {
                    placement.place(Scenario.row(table.rowType(), change));
                }
                placement.prepareCommit(++identifier);
                commit.commit(identifier, write.prepareCommit(true, identifier));
            }
        }
    }

    /** Replaces the partitions that {@code changes} has rows for. */
    static void overwrite(JsonNode step) throws Exception {
        FileStoreTable table = open(step);
        BatchWriteBuilder builder = table.newBatchWriteBuilder().withOverwrite();
        try (IOManager spills = Scenario.spillDirectory();
                BatchTableWrite write = builder.newWrite();
                BatchTableCommit commit = builder.newCommit()) {
            write.withIOManager(spills);
            for (JsonNode change : step.get("changes")) {
                write.write(Scenario.row(table.rowType(), change));
            }
            commit.commit(write.prepareCommit());
        }
    }

    static void compact(JsonNode step) throws Exception {
        FileStoreTable table = open(step).copy(Map.of("write-only", "false"));
        if (table.bucketMode() == BucketMode.BUCKET_UNAWARE) {
            compactAppendTable(table);
            return;
        }
        BatchWriteBuilder builder = table.newBatchWriteBuilder();
        try (IOManager spills = Scenario.spillDirectory();
                BatchTableWrite write = builder.newWrite();
                BatchTableCommit commit = builder.newCommit()) {
            write.withIOManager(spills);
            for (BucketEntry entry : table.newSnapshotReader().bucketEntries()) {
                write.compact(entry.partition(), entry.bucket(), step.path("full").asBoolean());
            }
            commit.commit(write.prepareCommit());
        }
    }

    private static void compactAppendTable(FileStoreTable table) throws Exception {
        BaseAppendFileStoreWrite write = (BaseAppendFileStoreWrite) table.store().newWrite("peer");
        List<CommitMessage> messages = new ArrayList<>();
        for (AppendCompactTask task : new AppendCompactCoordinator(table, false).run()) {
            messages.add(task.doCompact(table, write));
        }
        write.close();
        try (BatchTableCommit commit = table.newBatchWriteBuilder().newCommit()) {
            commit.commit(messages);
        }
    }

    /** Marks {@code positions} in each file of a table with one bucket and no key, as Spark's DELETE does. */
    static void deletePositions(JsonNode step) throws Exception {
        FileStoreTable table = open(step);
        var index = table.store().newIndexFileHandler();
        var snapshot = table.snapshotManager().latestSnapshot();
        BinaryRow partition = BinaryRow.EMPTY_ROW;
        BaseAppendDeleteFileMaintainer vectors =
                table.bucketMode() == BucketMode.BUCKET_UNAWARE
                        ? BaseAppendDeleteFileMaintainer.forUnawareAppend(index, snapshot, partition)
                        : BaseAppendDeleteFileMaintainer.forBucketedAppend(index, snapshot, partition, 0);
        for (var entry : table.store().newScan().plan().files()) {
            boolean isWide = table.coreOptions().deletionVectorBitmap64();
            DeletionVector vector = isWide ? new Bitmap64DeletionVector() : new BitmapDeletionVector();
            step.get("positions").forEach(position -> vector.delete(position.asLong()));
            vectors.notifyNewDeletionVector(entry.fileName(), vector);
        }
        var files = vectors.persist().stream().map(IndexManifestEntry::indexFile).toList();
        var added = DataIncrement.indexIncrement(files);
        try (BatchTableCommit commit = table.newBatchWriteBuilder().newCommit()) {
            commit.commit(
                    List.of(new CommitMessageImpl(partition, 0, null, added, CompactIncrement.emptyIncrement())));
        }
    }

    /** Keeps only the latest snapshot, and deletes the files that it does not need. */
    static void expire(JsonNode step) throws IOException {
        ExpireConfig config =
                ExpireConfig.builder()
                        .snapshotRetainMin(1)
                        .snapshotRetainMax(1)
                        .snapshotMaxDeletes(Integer.MAX_VALUE)
                        .build();
        open(step).newExpireSnapshots().config(config).expire();
    }

    static void removeOrphans(JsonNode step) throws Exception {
        new LocalOrphanFilesClean(open(step), System.currentTimeMillis()).clean();
    }

    static void tag(JsonNode step) throws IOException {
        String retain = step.path("retain").textValue();
        Duration retention = retain == null ? null : TimeUtils.parseDuration(retain);
        open(step).createTag(step.get("name").asText(), retention);
    }

    /** Commits a tag's files as the next snapshot. */
    static void restore(JsonNode step) throws Exception {
        FileStoreTable table = open(step);
        try (TableCommitImpl commit = table.newCommit("peer")) {
            commit.rollbackToAsLatest(table.tagManager().getOrThrow(step.get("tag").asText()));
        }
    }

    static void branch(JsonNode step) throws IOException {
        open(step).createBranch(step.get("name").asText(), step.get("tag").asText());
    }

    static void consume(JsonNode step) throws IOException {
        Consumer progress = new Consumer(step.get("next").asLong());
        open(step).consumerManager().resetConsumer(step.get("id").asText(), progress);
    }

    /** A table at a URL is reached with the step's {@code storage} options. */
    private static FileIO fileIO(JsonNode step) throws IOException {
        if (path(step).toUri().getScheme() == null) {
            return LocalFileIO.create();
        }
        Options storage = Options.fromMap(Scenario.pairs(step.path("storage")));
        if (path(step).toUri().getScheme().equals("oss")) {
            return OssCommits.open(path(step), storage);
        }
        return FileIO.get(path(step), CatalogContext.create(storage));
    }

    private static Path path(JsonNode step) {
        return new Path(step.get("table").asText());
    }
}
