import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.hive.metastore.IMetaStoreClient;
import org.apache.hadoop.hive.metastore.api.FieldSchema;
import org.apache.hadoop.hive.metastore.api.SerDeInfo;
import org.apache.hadoop.hive.metastore.api.ShowLocksRequest;
import org.apache.hadoop.hive.metastore.api.StorageDescriptor;
import org.apache.hadoop.hive.metastore.api.Table;
import org.apache.paimon.catalog.Catalog;
import org.apache.paimon.catalog.DelegateCatalog;
import org.apache.paimon.catalog.Identifier;
import org.apache.paimon.hive.HiveCatalog;

/** What the metastore holds, as Hive's own client sees it. */
final class HiveView {
    private final IMetaStoreClient client;

    HiveView(Catalog catalog) {
        client = ((HiveCatalog) DelegateCatalog.rootCatalog(catalog)).getHmsClient();
    }

    Object table(Identifier name) throws Exception {
        Table table = client.getTable(name.getDatabaseName(), name.getObjectName());
        StorageDescriptor storage = table.getSd();
        Map<String, Object> view = new HashMap<>();
        view.put("type", table.getTableType());
        view.put("owner", table.getOwner());
        view.put("location", storage.getLocation());
        view.put("input_format", storage.getInputFormat());
        view.put("output_format", storage.getOutputFormat());
        view.put("serde", storage.getSerdeInfo().getSerializationLib());
        view.put("columns", columns(storage.getCols()));
        view.put("partition_keys", columns(table.getPartitionKeys()));
        view.put("parameters", table.getParameters());
        return view;
    }

    List<Object> partitions(Identifier name) throws Exception {
        List<Object> views = new ArrayList<>();
        short all = -1;
        for (var partition : client.listPartitions(name.getDatabaseName(), name.getObjectName(), all)) {
            Map<String, Object> view = new HashMap<>();
            view.put("values", partition.getValues());
            view.put("location", partition.getSd().getLocation());
            view.put("parameters", partition.getParameters());
            views.add(view);
        }
        return views;
    }

    List<Object> locks() throws Exception {
        List<Object> views = new ArrayList<>();
        for (var lock : client.showLocks(new ShowLocksRequest()).getLocks()) {
            Map<String, Object> view = new HashMap<>();
            view.put("id", lock.getLockid());
            view.put("database", lock.getDbname());
            view.put("table", lock.getTablename());
            view.put("state", lock.getState().name());
            view.put("type", lock.getType().name());
            view.put("user", lock.getUser());
            view.put("last_heartbeat", lock.getLastheartbeat());
            views.add(view);
        }
        return views;
    }

    void createForeignTable(Identifier name) throws Exception {
        StorageDescriptor storage = new StorageDescriptor();
        storage.setCols(List.of(new FieldSchema("line", "string", null)));
        storage.setInputFormat("org.apache.hadoop.mapred.TextInputFormat");
        storage.setOutputFormat("org.apache.hadoop.hive.ql.io.HiveIgnoreKeyTextOutputFormat");
        String serde = "org.apache.hadoop.hive.serde2.lazy.LazySimpleSerDe";
        storage.setSerdeInfo(new SerDeInfo(null, serde, new HashMap<>()));
        Table table = new Table();
        table.setDbName(name.getDatabaseName());
        table.setTableName(name.getObjectName());
        table.setTableType("MANAGED_TABLE");
        table.setPartitionKeys(new ArrayList<>());
        table.setParameters(new HashMap<>());
        table.setSd(storage);
        client.createTable(table);
    }

    private static List<Object> columns(List<FieldSchema> columns) {
        List<Object> views = new ArrayList<>();
        for (FieldSchema column : columns) {
            Map<String, Object> view = new HashMap<>();
            view.put("name", column.getName());
            view.put("type", column.getType());
            view.put("comment", column.getComment());
            views.add(view);
        }
        return views;
    }
}
