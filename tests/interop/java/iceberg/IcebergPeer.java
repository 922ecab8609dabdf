import com.fasterxml.jackson.databind.JsonNode;
import jakarta.servlet.DispatcherType;
import jakarta.servlet.Filter;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.net.InetSocketAddress;
import java.util.ArrayList;
import java.util.EnumSet;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.apache.hadoop.conf.Configuration;
import org.apache.iceberg.BaseTable;
import org.apache.iceberg.CatalogUtil;
import org.apache.iceberg.Schema;
import org.apache.iceberg.StaticTableOperations;
import org.apache.iceberg.Table;
import org.apache.iceberg.catalog.Catalog;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.data.IcebergGenerics;
import org.apache.iceberg.data.Record;
import org.apache.iceberg.expressions.Expression;
import org.apache.iceberg.expressions.ExpressionParser;
import org.apache.iceberg.expressions.Expressions;
import org.apache.iceberg.hadoop.HadoopFileIO;
import org.apache.iceberg.hadoop.HadoopTables;
import org.apache.iceberg.rest.RESTCatalogAdapter;
import org.apache.iceberg.rest.RESTCatalogServlet;
import org.apache.iceberg.util.SnapshotUtil;
import org.eclipse.jetty.ee10.servlet.FilterHolder;
import org.eclipse.jetty.ee10.servlet.ServletContextHandler;
import org.eclipse.jetty.ee10.servlet.ServletHolder;
import org.eclipse.jetty.server.Server;

/** Reads tables with Iceberg's own library, and runs that library's REST catalog on loopback. */
public final class IcebergPeer {
    private static final Configuration HADOOP = new Configuration();

    public static void main(String[] arguments) throws Exception {
        Answers.serve(
                request ->
                        switch (request.get("op").asText()) {
                            case "read" -> read(request);
                            case "plan" -> plan(request);
                            default -> serve(request);
                        });
    }

    private static Catalog catalog(JsonNode options) {
        Map<String, String> all = new HashMap<>();
        options.properties().forEach(own -> all.put(own.getKey(), own.getValue().asText()));
        all.put("io-impl", HadoopFileIO.class.getName());
        return CatalogUtil.buildIcebergCatalog("lake", all, HADOOP);
    }

    private static Table table(JsonNode request) {
        String name = request.get("table").asText();
        if (request.hasNonNull("catalog")) {
            return catalog(request.get("catalog")).loadTable(TableIdentifier.parse(name));
        } else if (name.endsWith(".metadata.json")) {
            return new BaseTable(new StaticTableOperations(name, new HadoopFileIO(HADOOP)), name);
        }
        return new HadoopTables(HADOOP).load(name);
    }

    private static Expression filter(JsonNode request) {
        return request.hasNonNull("filter")
                ? ExpressionParser.fromJson(request.get("filter").asText())
                : Expressions.alwaysTrue();
    }

    /** {@code version} is a snapshot's id or a tag's name. */
    private static Object read(JsonNode request) throws Exception {
        Table table = table(request);
        var scan = IcebergGenerics.read(table).where(filter(request));
        Schema schema = table.schema();
        if (request.hasNonNull("version")) {
            JsonNode version = request.get("version");
            long id = version.isNumber() ? version.asLong() : table.snapshot(version.asText()).snapshotId();
            schema = SnapshotUtil.schemaFor(table, id);
            scan.useSnapshot(id);
        }
        List<String> names = schema.columns().stream().map(column -> column.name()).toList();
        List<Object> rows = new ArrayList<>();
        try (var records = scan.build()) {
            for (Record record : records) {
                rows.add(Answers.plain(names.stream().map(record::getField).toList(), IcebergPeer::unwrap));
            }
        }
        return Map.of("columns", names, "rows", rows);
    }

    private static Object unwrap(Object value) {
        return value instanceof Record row ? IntStream.range(0, row.size()).mapToObj(row::get).toList() : value;
    }

    /** The data files that a filter leaves. */
    private static Object plan(JsonNode request) throws Exception {
        List<String> paths = new ArrayList<>();
        try (var tasks = table(request).newScan().filter(filter(request)).planFiles()) {
            tasks.forEach(task -> paths.add(task.file().location()));
        }
        return paths;
    }

    /** It wants one of the given tokens, for everything but getting a token. */
    private static Object serve(JsonNode request) throws Exception {
        List<String> headers = new ArrayList<>();
        request.get("tokens").forEach(token -> headers.add("Bearer " + token.asText()));
        Filter guard =
                (in, out, chain) -> {
                    var http = (HttpServletRequest) in;
                    if (http.getRequestURI().endsWith("/oauth/tokens")
                            || headers.contains(http.getHeader("Authorization"))) {
                        chain.doFilter(in, out);
                    } else {
                        ((HttpServletResponse) out).sendError(HttpServletResponse.SC_UNAUTHORIZED);
                    }
                };
        var context = new ServletContextHandler();
        var adapter = new RESTCatalogAdapter(catalog(request.get("catalog")));
        context.addServlet(new ServletHolder(new RESTCatalogServlet(adapter)), "/*");
        context.addFilter(new FilterHolder(guard), "/*", EnumSet.of(DispatcherType.REQUEST));
        Server server = new Server(new InetSocketAddress("127.0.0.1", 0));
        server.setHandler(context);
        server.start();
        return server.getURI().getPort();
    }
}
