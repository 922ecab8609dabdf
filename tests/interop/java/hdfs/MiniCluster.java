import java.io.File;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.MiniDFSCluster;

/** Runs HDFS on loopback in the given directory, and prints its URL. It ends with its input. */
public final class MiniCluster {
    public static void main(String[] arguments) throws Exception {
        Configuration settings = new Configuration();
        try (MiniDFSCluster cluster =
                new MiniDFSCluster.Builder(settings, new File(arguments[0])).build()) {
            cluster.waitActive();
            System.out.println("hdfs://127.0.0.1:" + cluster.getNameNodePort());
            System.in.readAllBytes();
        }
        System.exit(0);
    }
}
