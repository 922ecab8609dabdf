import org.apache.paimon.catalog.CatalogContext;
import org.apache.paimon.fs.FileIO;
import org.apache.paimon.fs.Path;
import org.apache.paimon.options.Options;

import java.io.IOException;
import java.lang.reflect.InvocationHandler;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Proxy;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;

/**
 * Paimon 1.3's file system for the OSS stand-in, with the rule by which Paimon 2 publishes: a put
 * that forbids overwriting.
 */
record OssCommits(FileIO files, String endpoint, String user) implements InvocationHandler {
    private static final HttpClient CLIENT =
            HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).build();

    static FileIO open(Path table, Options storage) throws IOException {
        // The stand-in's address is its bucket and its endpoint together.
        String bucket = table.toUri().getAuthority();
        String endpoint = storage.get("fs.oss.endpoint").replace("://", "://" + bucket + ".");
        storage.set("fs.oss.endpoint", endpoint);
        FileIO files = FileIO.get(table, CatalogContext.create(storage));
        OssCommits handler = new OssCommits(files, endpoint, storage.get("fs.oss.accessKeyId"));
        Class<?>[] types = {FileIO.class};
        return (FileIO) Proxy.newProxyInstance(FileIO.class.getClassLoader(), types, handler);
    }

    @Override
    public Object invoke(Object proxy, Method method, Object[] arguments) throws Throwable {
        if (method.getName().equals("tryToWriteAtomic")) {
            return create((Path) arguments[0], (String) arguments[1]);
        }
        try {
            return method.invoke(files, arguments);
        } catch (InvocationTargetException failure) {
            throw failure.getCause();
        }
    }

    private boolean create(Path path, String content) throws IOException, InterruptedException {
        HttpRequest put =
                HttpRequest.newBuilder(URI.create(endpoint + path.toUri().getRawPath()))
                        .header("Authorization", "OSS " + user)
                        .header("x-oss-forbid-overwrite", "true")
                        .PUT(HttpRequest.BodyPublishers.ofString(content))
                        .build();
        HttpResponse<String> answer = CLIENT.send(put, HttpResponse.BodyHandlers.ofString());
        if (answer.statusCode() != 200 && !answer.body().contains("FileAlreadyExists")) {
            throw new IOException(answer.body());
        }
        return answer.statusCode() == 200;
    }
}
