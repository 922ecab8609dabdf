import com.fasterxml.jackson.databind.JsonNode;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ArrayBlockingQueue;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.concurrent.LinkedBlockingQueue;
import org.apache.paimon.data.BinaryRow;
import org.apache.paimon.data.InternalRow;
import org.apache.paimon.data.serializer.InternalRowSerializer;
import org.apache.paimon.disk.IOManager;
import org.apache.paimon.format.FileFormat;
import org.apache.paimon.format.FormatReaderContext;
import org.apache.paimon.format.FormatReaderFactory;
import org.apache.paimon.fs.Path;
import org.apache.paimon.options.Options;
import org.apache.paimon.reader.RecordReader;
import org.apache.paimon.table.BucketMode;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.sink.ChannelComputer;
import org.apache.paimon.table.sink.CommitMessage;
import org.apache.paimon.table.sink.StreamTableCommit;
import org.apache.paimon.table.sink.StreamTableWrite;
import org.apache.paimon.table.sink.StreamWriteBuilder;

/**
 * The benchmark's Java side, shaped like a Flink job without Flink's costs: this thread reads
 * Parquet and places rows, {@code writers} threads write them, and another commits after each file.
 * The last commit waits for compaction, and so does each where Flink's would.
 */
final class TimedIngest {
    private static final int CHUNK_ROW_COUNT = 2048;
    private static final int QUEUED_CHUNK_COUNT = 16;

    /** Rows and their buckets, or the barrier after a file. */
    private static final class Chunk {
        final BinaryRow[] rows = new BinaryRow[CHUNK_ROW_COUNT];
        final int[] buckets = new int[CHUNK_ROW_COUNT];
        int count;
        boolean endsFile;
    }

    private final FileStoreTable table;
    private final StreamWriteBuilder builder;
    private final List<String> inputs;
    private final List<BlockingQueue<Chunk>> channels = new ArrayList<>();
    private final List<BlockingQueue<List<CommitMessage>>> prepared = new ArrayList<>();
    private final InternalRowSerializer serializer;
    private final Chunk[] open;
    private final boolean isUnshuffled;
    private long rowCount;

    private TimedIngest(JsonNode step) throws Exception {
        table = Changes.open(step);
        builder = table.newStreamWriteBuilder();
        inputs = Scenario.strings(step.get("inputs"));
        for (int writer = 0; writer < step.get("writers").asInt(); writer++) {
            channels.add(new ArrayBlockingQueue<>(QUEUED_CHUNK_COUNT));
            prepared.add(new LinkedBlockingQueue<>());
        }
        serializer = new InternalRowSerializer(table.rowType());
        open = channels.stream().map(channel -> new Chunk()).toArray(Chunk[]::new);
        isUnshuffled = table.bucketMode() == BucketMode.BUCKET_UNAWARE;
    }

    static Map<String, Double> run(JsonNode step) throws Exception {
        TimedIngest job = new TimedIngest(step);
        ExecutorService threads = Executors.newCachedThreadPool();
        long start = System.nanoTime();
        for (int writer = 0; writer < job.channels.size(); writer++) {
            int index = writer;
            threads.submit(() -> orExit(() -> job.write(index)));
        }
        Future<?> committer = threads.submit(() -> orExit(job::commit));
        try (Placement placement =
                new Placement(job.table, job.builder.commitUser(), job.open.length, job::route)) {
            long identifier = 0;
            for (String input : job.inputs) {
                job.feed(new Path(input), placement);
                placement.prepareCommit(++identifier);
            }
            committer.get();
        }
        threads.shutdown();
        return Map.of("seconds", (System.nanoTime() - start) / 1e9);
    }

    private interface Task {
        void run() throws Exception;
    }

    /** The other threads would wait for a failed one for ever. */
    private static void orExit(Task task) {
        try {
            task.run();
        } catch (Throwable failure) {
            failure.printStackTrace();
            System.exit(1);
        }
    }

    private void feed(Path input, Placement placement) throws Exception {
        FormatReaderFactory readers =
                FileFormat.fromIdentifier("parquet", new Options())
                        .createReaderFactory(table.rowType(), table.rowType(), null);
        long size = table.fileIO().getFileSize(input);
        try (RecordReader<InternalRow> reader =
                readers.createReader(new FormatReaderContext(table.fileIO(), input, size, null, null))) {
            for (var batch = reader.readBatch(); batch != null; batch = reader.readBatch()) {
                for (InternalRow row = batch.next(); row != null; row = batch.next()) {
                    placement.place(row);
                }
                batch.releaseBatch();
            }
        }
        for (int writer = 0; writer < open.length; writer++) {
            open[writer].endsFile = true;
            send(writer);
        }
    }

    private void route(InternalRow row, BinaryRow partition, int bucket) throws Exception {
        int writer =
                isUnshuffled
                        ? (int) (rowCount++ / CHUNK_ROW_COUNT % open.length)
                        : ChannelComputer.select(partition, bucket, open.length);
        Chunk chunk = open[writer];
        chunk.buckets[chunk.count] = bucket;
        chunk.rows[chunk.count++] = serializer.toBinaryRow(row).copy();
        if (chunk.count == CHUNK_ROW_COUNT) {
            send(writer);
        }
    }

    private void send(int writer) throws Exception {
        channels.get(writer).put(open[writer]);
        open[writer] = new Chunk();
    }

    private void write(int writer) throws Exception {
        try (IOManager spills = Scenario.spillDirectory();
                StreamTableWrite write = builder.newWrite()) {
            write.withIOManager(spills);
            boolean waits = table.coreOptions().prepareCommitWaitCompaction();
            for (long identifier = 1; identifier <= inputs.size(); ) {
                Chunk chunk = channels.get(writer).take();
                for (int index = 0; index < chunk.count; index++) {
                    write.write(chunk.rows[index], chunk.buckets[index]);
                }
                if (chunk.endsFile) {
                    boolean isLast = identifier == inputs.size();
                    prepared.get(writer).put(write.prepareCommit(isLast || waits, identifier++));
                }
            }
        }
    }

    private void commit() throws Exception {
        try (StreamTableCommit commit = builder.newCommit()) {
            for (long identifier = 1; identifier <= inputs.size(); identifier++) {
                List<CommitMessage> messages = new ArrayList<>();
                for (BlockingQueue<List<CommitMessage>> writer : prepared) {
                    messages.addAll(writer.take());
                }
                commit.commit(identifier, messages);
            }
        }
    }
}
