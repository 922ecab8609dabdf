import com.fasterxml.jackson.databind.JsonNode;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import org.apache.paimon.data.BinaryRow;
import org.apache.paimon.data.GenericRow;
import org.apache.paimon.data.InternalRow;
import org.apache.paimon.disk.IOManager;
import org.apache.paimon.predicate.PredicateBuilder;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.query.LocalTableQuery;
import org.apache.paimon.table.sink.FixedBucketRowKeyExtractor;
import org.apache.paimon.table.source.DataSplit;
import org.apache.paimon.table.source.ReadBuilder;
import org.apache.paimon.table.source.Split;

/** The benchmark's reads of the orders table, each timed from opening the table. */
final class TimedReads {
    private static final class Totals {
        long rows;
        long customers;

        void add(InternalRow row) {
            rows++;
            customers += row.getLong(1);
        }
    }

    /** Every column, a split to a thread. With {@code key}, only the row of that key. */
    static Map<String, Number> scan(JsonNode step) throws Exception {
        long start = System.nanoTime();
        FileStoreTable table = Changes.open(step);
        ReadBuilder builder = table.newReadBuilder();
        if (step.has("key")) {
            builder.withFilter(new PredicateBuilder(table.rowType()).equal(0, step.get("key").asLong()));
        }
        ExecutorService threads = Executors.newFixedThreadPool(step.get("threads").asInt());
        List<Future<Totals>> parts =
                builder.newScan().plan().splits().stream()
                        .map(split -> threads.submit(() -> read(builder, split)))
                        .toList();
        Totals all = new Totals();
        for (Future<Totals> part : parts) {
            all.rows += part.get().rows;
            all.customers += part.get().customers;
        }
        threads.shutdown();
        return result(start, all);
    }

    static Map<String, Number> plan(JsonNode step) throws Exception {
        long start = System.nanoTime();
        int count = Changes.open(step).newReadBuilder().newScan().plan().splits().size();
        return Map.of("seconds", (System.nanoTime() - start) / 1e9, "splits", count);
    }

    /** Each key in the file {@code keys}, through the lookup that Flink's joins use. */
    static Map<String, Number> lookup(JsonNode step) throws Exception {
        List<String> keys = Files.readAllLines(Path.of(step.get("keys").asText()));
        long start = System.nanoTime();
        FileStoreTable table = Changes.open(step);
        try (IOManager files = Scenario.spillDirectory();
                LocalTableQuery query = table.newLocalTableQuery().withIOManager(files)) {
            for (DataSplit split : table.newSnapshotReader().read().dataSplits()) {
                query.refreshFiles(split.partition(), split.bucket(), List.of(), split.dataFiles());
            }
            FixedBucketRowKeyExtractor router = new FixedBucketRowKeyExtractor(table.schema());
            GenericRow row = new GenericRow(table.rowType().getFieldCount());
            Totals totals = new Totals();
            for (String key : keys) {
                row.setField(0, Long.parseLong(key));
                router.setRecord(row);
                InternalRow found =
                        query.lookup(BinaryRow.EMPTY_ROW, router.bucket(), router.trimmedPrimaryKey());
                if (found != null) {
                    totals.add(found);
                }
            }
            return result(start, totals);
        }
    }

    private static Totals read(ReadBuilder builder, Split split) throws Exception {
        Totals totals = new Totals();
        try (IOManager spills = Scenario.spillDirectory()) {
            builder.newRead().withIOManager(spills).executeFilter().createReader(split).forEachRemaining(totals::add);
        }
        return totals;
    }

    private static Map<String, Number> result(long start, Totals totals) {
        double seconds = (System.nanoTime() - start) / 1e9;
        return Map.of("seconds", seconds, "rows", totals.rows, "customer_id", totals.customers);
    }
}
