import com.fasterxml.jackson.databind.JsonNode;

/** Runs a {@link Scenario} against the pinned release of Apache Paimon. */
public final class Peer {
    public static void main(String[] arguments) throws Exception {
        Scenario.play(arguments, Peer::run);
    }

    private static Object run(JsonNode step) throws Exception {
        String op = step.get("op").asText();
        switch (op) {
            case "create" -> Changes.create(step);
            case "alter" -> Changes.alter(step);
            case "write" -> Changes.write(step);
            case "overwrite" -> Changes.overwrite(step);
            case "compact" -> Changes.compact(step);
            case "deletePositions" -> Changes.deletePositions(step);
            case "expire" -> Changes.expire(step);
            case "removeOrphans" -> Changes.removeOrphans(step);
            case "tag" -> Changes.tag(step);
            case "branch" -> Changes.branch(step);
            case "consume" -> Changes.consume(step);
            case "restore" -> Changes.restore(step);
            case "rollback" -> Changes.open(step).rollbackTo(step.get("tag").asText());
            default -> {
                return switch (op) {
                    case "dump" -> Inspections.dump(step);
                    case "compare" -> Comparison.run(Changes.open(step), step);
                    case "batch" -> Reads.batch(step);
                    case "stream" -> Reads.stream(step);
                    case "indexes" -> Reads.indexes(step);
                    case "bitmap" -> Bitmaps.encode(step);
                    case "members" -> Bitmaps.decode(step);
                    case "files" -> Inspections.files(step);
                    case "liveBytes" -> Inspections.liveBytes(step);
                    case "tags" -> Inspections.tags(step);
                    case "options" -> Inspections.options();
                    case "digests" -> Digests.of(step);
                    case "frames" -> Frames.compare(step);
                    case "indexHeapBytes" -> Inspections.indexHeapBytes(step);
                    case "ingest" -> TimedIngest.run(step);
                    case "compactFully" -> TimedCompaction.run(step);
                    case "plan" -> TimedReads.plan(step);
                    case "scan" -> TimedReads.scan(step);
                    case "lookup" -> TimedReads.lookup(step);
                    default -> throw new IllegalArgumentException("unknown op " + op);
                };
            }
        }
        return null;
    }
}
