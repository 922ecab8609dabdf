import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import org.apache.paimon.crosspartition.GlobalIndexAssigner;
import org.apache.paimon.crosspartition.IndexBootstrap;
import org.apache.paimon.crosspartition.KeyPartPartitionKeyExtractor;
import org.apache.paimon.data.BinaryRow;
import org.apache.paimon.data.InternalRow;
import org.apache.paimon.disk.IOManager;
import org.apache.paimon.index.BucketAssigner;
import org.apache.paimon.index.HashBucketAssigner;
import org.apache.paimon.table.BucketMode;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.sink.FixedBucketRowKeyExtractor;
import org.apache.paimon.table.sink.RowPartitionKeyExtractor;

/** Gives each row its bucket with Paimon's own assigners, as Flink does ahead of its writers. */
final class Placement implements AutoCloseable {
    private static final long KEY_INDEX_MEMORY_BYTES = 128 << 20;

    interface Target {
        void accept(InternalRow row, BinaryRow partition, int bucket) throws Exception;
    }

    private final BucketMode mode;
    private final Target target;
    private final RowPartitionKeyExtractor keys;
    private final FixedBucketRowKeyExtractor fixed;
    private final List<HashBucketAssigner> dynamic = new ArrayList<>();
    private final List<GlobalIndexAssigner> global = new ArrayList<>();
    private final ExecutorService indexCompactions = Executors.newSingleThreadExecutor();
    private final IOManager spills = Scenario.spillDirectory();

    Placement(FileStoreTable table, String user, int assignerCount, Target target) throws Exception {
        this.target = target;
        mode = table.bucketMode();
        keys = new RowPartitionKeyExtractor(table.schema());
        fixed = mode == BucketMode.HASH_FIXED ? new FixedBucketRowKeyExtractor(table.schema()) : null;
        for (int id = 0; id < assignerCount; id++) {
            if (mode == BucketMode.HASH_DYNAMIC) {
                dynamic.add(hashAssigner(table, user, assignerCount, id));
            } else if (mode == BucketMode.KEY_DYNAMIC) {
                global.add(globalAssigner(table, assignerCount, id));
            }
        }
    }

    static HashBucketAssigner hashAssigner(FileStoreTable table, String user, int count, int id) {
        return new HashBucketAssigner(
                table.snapshotManager(),
                user,
                table.store().newIndexFileHandler(),
                count,
                count,
                id,
                table.coreOptions().dynamicBucketTargetRowNum(),
                table.coreOptions().dynamicBucketMaxBuckets());
    }

    void place(InternalRow row) throws Exception {
        switch (mode) {
            case HASH_FIXED -> {
                fixed.setRecord(row);
                target.accept(row, fixed.partition(), fixed.bucket());
            }
            case HASH_DYNAMIC -> {
                BinaryRow partition = keys.partition(row);
                int hash = keys.trimmedPrimaryKey(row).hashCode();
                int count = dynamic.size();
                int id = BucketAssigner.computeAssigner(partition.hashCode(), hash, count, count);
                target.accept(row, partition, dynamic.get(id).assign(partition, hash));
            }
            case KEY_DYNAMIC -> global.get(ownerOf(keys.trimmedPrimaryKey(row), global.size()))
                    .processInput(row);
            default -> target.accept(row, keys.partition(row), 0);
        }
    }

    void prepareCommit(long identifier) {
        dynamic.forEach(assigner -> assigner.prepareCommit(identifier));
    }

    @Override
    public void close() throws Exception {
        for (GlobalIndexAssigner assigner : global) {
            assigner.close();
        }
        indexCompactions.shutdown();
        spills.close();
    }

    private GlobalIndexAssigner globalAssigner(FileStoreTable table, int count, int id)
            throws Exception {
        GlobalIndexAssigner assigner = new GlobalIndexAssigner(table);
        assigner.open(KEY_INDEX_MEMORY_BYTES, indexCompactions, spills, count, id, this::emit);
        KeyPartPartitionKeyExtractor stored = new KeyPartPartitionKeyExtractor(table.schema());
        try (var rows = new IndexBootstrap(table).bootstrap(1, 0).toCloseableIterator()) {
            while (rows.hasNext()) {
                InternalRow row = rows.next();
                if (ownerOf(stored.trimmedPrimaryKey(row), count) == id) {
                    assigner.bootstrapKey(row);
                }
            }
        }
        assigner.endBoostrap(false);
        return assigner;
    }

    private void emit(InternalRow row, int bucket) {
        try {
            target.accept(row, keys.partition(row), bucket);
        } catch (Exception failure) {
            throw new IllegalStateException(failure);
        }
    }

    private static int ownerOf(BinaryRow key, int assignerCount) {
        return Math.abs(key.hashCode() % assignerCount);
    }
}
