import com.fasterxml.jackson.databind.JsonNode;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Base64;
import java.util.List;
import java.util.Map;
import org.apache.paimon.io.DataFileMeta;
import org.apache.paimon.table.FileStoreTable;
import org.apache.paimon.table.Table;
import org.apache.paimon.table.source.DataSplit;
import org.apache.paimon.table.source.ReadBuilder;
import org.apache.paimon.table.source.StreamTableScan;
import org.apache.paimon.table.source.TableScan;
import org.apache.paimon.table.system.SystemTableLoader;

/** The steps that read as the step's scan options say. Each row comes as {@code [kind, row]}. */
final class Reads {
    /** A batch read of the table, or of its system table {@code system}. */
    static List<Object> batch(JsonNode step) throws Exception {
        FileStoreTable base = Changes.open(step);
        Table table = step.has("system") ? SystemTableLoader.load(step.get("system").asText(), base) : base;
        return rows(table, table.newReadBuilder().newScan().plan());
    }

    /** A stream, up to the latest snapshot. A consumer's progress is saved at the end. */
    static List<Object> stream(JsonNode step) throws Exception {
        FileStoreTable table = Changes.open(step);
        StreamTableScan scan = table.newReadBuilder().newStreamScan();
        List<Object> changes = new ArrayList<>();
        do {
            changes.addAll(rows(table, scan.plan()));
        } while (scan.checkpoint() <= table.snapshotManager().latestSnapshotId());
        scan.notifyCheckpointComplete(scan.checkpoint());
        return changes;
    }

    /** Each live file's index in base64, and whether it is in the manifest. */
    static List<Object> indexes(JsonNode step) throws Exception {
        List<Object> indexes = new ArrayList<>();
        for (DataSplit split : Changes.open(step).newSnapshotReader().read().dataSplits()) {
            for (DataFileMeta file : split.dataFiles()) {
                boolean isEmbedded = file.embeddedIndex() != null;
                byte[] bytes =
                        isEmbedded
                                ? file.embeddedIndex()
                                : Files.readAllBytes(Path.of(split.bucketPath(), file.extraFiles().get(0)));
                indexes.add(Map.of("embedded", isEmbedded, "bytes", Base64.getEncoder().encodeToString(bytes)));
            }
        }
        return indexes;
    }

    private static List<Object> rows(Table table, TableScan.Plan plan) throws Exception {
        ReadBuilder builder = table.newReadBuilder();
        List<Object> rows = new ArrayList<>();
        builder.newRead()
                .createReader(plan)
                .forEachRemaining(
                        row -> rows.add(List.of(row.getRowKind().shortString(), Values.toJson(table.rowType(), row))));
        return rows;
    }
}
