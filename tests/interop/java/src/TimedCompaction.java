import com.fasterxml.jackson.databind.JsonNode;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.apache.paimon.disk.IOManager;
import org.apache.paimon.manifest.BucketEntry;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.sink.BatchTableCommit;
import org.apache.paimon.table.sink.BatchTableWrite;
import org.apache.paimon.table.sink.BatchWriteBuilder;
import org.apache.paimon.table.sink.CommitMessage;

/** The benchmark's full compaction, a bucket to a thread. */
final class TimedCompaction {
    static Map<String, Double> run(JsonNode step) throws Exception {
        long start = System.nanoTime();
        FileStoreTable table = Changes.open(step).copy(Map.of("write-only", "false"));
        BatchWriteBuilder builder = table.newBatchWriteBuilder();
        ExecutorService threads = Executors.newFixedThreadPool(step.get("threads").asInt());
        List<Future<List<CommitMessage>>> parts =
                table.newSnapshotReader().bucketEntries().stream()
                        .map(entry -> threads.submit(() -> compact(builder, entry)))
                        .toList();
        List<CommitMessage> messages = new ArrayList<>();
        for (Future<List<CommitMessage>> part : parts) {
            messages.addAll(part.get());
        }
        threads.shutdown();
        try (BatchTableCommit commit = builder.newCommit()) {
            commit.commit(messages);
        }
        return Map.of("seconds", (System.nanoTime() - start) / 1e9);
    }

    private static List<CommitMessage> compact(BatchWriteBuilder builder, BucketEntry entry) throws Exception {
        try (IOManager spills = Scenario.spillDirectory();
                BatchTableWrite write = builder.newWrite()) {
            write.withIOManager(spills);
            write.compact(entry.partition(), entry.bucket(), true);
            return write.prepareCommit();
        }
    }
}
