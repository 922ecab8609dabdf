import com.fasterxml.jackson.databind.JsonNode;
import java.io.ByteArrayInputStream;
import java.io.DataInputStream;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.Arrays;
import org.apache.paimon.shade.org.roaringbitmap.RoaringBitmap;
import org.apache.paimon.shade.org.roaringbitmap.longlong.Roaring64Bitmap;
import org.apache.paimon.utils.RoaringBitmap32;
import org.apache.paimon.utils.RoaringBitmap64;

/** The values of {@code rbm32} columns, or with {@code wide} of {@code rbm64} ones. */
final class Bitmaps {
    static byte[] encode(JsonNode step) throws IOException {
        RoaringBitmap32 narrow = new RoaringBitmap32();
        RoaringBitmap64 wide = new RoaringBitmap64();
        for (JsonNode member : step.get("members")) {
            narrow.add(member.asInt());
            wide.add(member.asLong());
        }
        return step.get("wide").asBoolean() ? wide.serialize() : narrow.serialize();
    }

    /** Also searches and extends the tree of a wide bitmap, which listing it would not try. */
    static long[] decode(JsonNode step) throws IOException {
        ByteBuffer bytes = ByteBuffer.wrap(step.get("bytes").binaryValue());
        if (!step.get("wide").asBoolean()) {
            RoaringBitmap narrow = new RoaringBitmap();
            narrow.deserialize(bytes);
            return narrow.stream().asLongStream().toArray();
        }
        Roaring64Bitmap wide = new Roaring64Bitmap();
        wide.deserialize(new DataInputStream(new ByteArrayInputStream(bytes.array())));
        long[] members = wide.toArray();
        wide.add(-1L);
        if (!Arrays.stream(members).allMatch(wide::contains)
                || wide.getLongCardinality() != members.length + 1) {
            throw new IllegalStateException("the bitmap's tree is malformed");
        }
        return members;
    }
}
