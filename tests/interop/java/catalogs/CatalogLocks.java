import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.apache.paimon.catalog.AbstractCatalog;
import org.apache.paimon.catalog.CatalogLock;
import org.apache.paimon.catalog.DelegateCatalog;
import org.apache.paimon.catalog.Identifier;

/** Takes the lock that Java's commits take, even if the catalog under test has it disabled. */
final class CatalogLocks {
    private final Map<String, String> options;
    private final Map<Map<String, String>, CatalogLock> locksByOptions = new HashMap<>();
    private CompletableFuture<Void> mayRelease;
    private CompletableFuture<Void> released;

    CatalogLocks(Map<String, String> options) {
        this.options = options;
    }

    /** Java only holds a lock during a callback, so another thread waits inside one. */
    void hold(Identifier name) {
        if (released != null && !released.isDone()) {
            throw new IllegalStateException("a lock is already held");
        }
        CatalogLock lock = lock(Map.of());
        CompletableFuture<Void> acquired = new CompletableFuture<>();
        mayRelease = new CompletableFuture<>();
        Runnable holder =
                () -> {
                    try {
                        lock.runWithLock(
                                name.getDatabaseName(),
                                name.getObjectName(),
                                () -> {
                                    acquired.complete(null);
                                    return mayRelease.join();
                                });
                    } catch (Exception failure) {
                        throw new IllegalStateException(failure);
                    }
                };
        released = CompletableFuture.runAsync(holder, task -> new Thread(task).start());
        CompletableFuture.anyOf(acquired, released).join();
    }

    void release() {
        mayRelease.complete(null);
        released.join();
    }

    boolean canAcquire(Identifier name, long timeoutMillis) throws Exception {
        CatalogLock lock =
                lock(Map.of("lock-acquire-timeout", timeoutMillis + "ms", "lock-check-max-sleep", "100ms"));
        try {
            return lock.runWithLock(name.getDatabaseName(), name.getObjectName(), () -> true);
        } catch (RuntimeException failure) {
            if (String.valueOf(failure.getMessage()).startsWith("Acquire lock failed")) {
                return false;
            }
            throw failure;
        }
    }

    private CatalogLock lock(Map<String, String> timings) {
        Map<String, String> all = new HashMap<>(options);
        all.putAll(timings);
        all.put("lock.enabled", "true");
        return locksByOptions.computeIfAbsent(all, CatalogLocks::open);
    }

    private static CatalogLock open(Map<String, String> options) {
        if (!(DelegateCatalog.rootCatalog(CatalogPeer.open(options)) instanceof AbstractCatalog catalog)) {
            throw new UnsupportedOperationException("this catalog has no lock");
        }
        return catalog.lockFactory().orElseThrow().createLock(catalog.lockContext().orElseThrow());
    }
}
