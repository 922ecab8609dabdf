import com.fasterxml.jackson.databind.JsonNode;
import java.net.InetAddress;
import java.net.Socket;
import java.time.Instant;
import java.util.HashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import java.util.regex.Pattern;
import okhttp3.mockwebserver.Dispatcher;
import okhttp3.mockwebserver.MockResponse;
import okhttp3.mockwebserver.MockWebServer;
import okhttp3.mockwebserver.RecordedRequest;
import okio.Buffer;
import org.apache.paimon.catalog.Identifier;
import org.apache.paimon.rest.RESTCatalogServer;
import org.apache.paimon.rest.RESTToken;
import org.apache.paimon.rest.auth.AuthProvider;
import org.apache.paimon.rest.auth.BearTokenAuthProvider;
import org.apache.paimon.rest.auth.DLFDefaultSigner;
import org.apache.paimon.rest.auth.DLFOpenApiSigner;
import org.apache.paimon.rest.auth.DLFRequestSigner;
import org.apache.paimon.rest.auth.DLFToken;
import org.apache.paimon.rest.auth.RESTAuthParameter;
import org.apache.paimon.rest.responses.ConfigResponse;

/** Paimon's own REST catalog server on loopback, driven by a {@link Scenario}. */
public final class RestServer extends Dispatcher {
    private static final int PAGE_SIZE = 2;
    private static final String AUTHORIZATION = "Authorization";
    private static final Pattern LISTING =
            Pattern.compile("/v1/[^/]+/databases(/[^/]+/tables(/[^/]+/partitions)?)?(\\?.*)?");

    private static RestServer running;

    private final RESTCatalogServer paimon;
    private final Dispatcher guarded;
    private final Dispatcher unguarded;

    public static void main(String[] arguments) throws Exception {
        Scenario.play(arguments, RestServer::run);
    }

    private static Object run(JsonNode step) throws Exception {
        if (step.get("op").asText().equals("start")) {
            // Paimon's server prints to standard output, which carries the answers.
            System.setOut(System.err);
            running = new RestServer(step);
            MockWebServer http = new MockWebServer();
            http.setDispatcher(running);
            http.start(InetAddress.getByName("127.0.0.1"), 0);
            return http.getPort();
        }
        running.setDataToken(step);
        return null;
    }

    private RestServer(JsonNode step) {
        Map<String, String> options = Scenario.pairs(step.get("options"));
        AuthProvider verifier = verifier(options);
        ConfigResponse config =
                new ConfigResponse(
                        Scenario.pairs(step.get("defaults")), Scenario.pairs(step.get("overrides")));
        String directory = step.get("directory").asText();
        paimon = new RESTCatalogServer(directory, verifier, config, options.get("warehouse"));
        guarded = paimon.initDispatcher(verifier);
        unguarded =
                paimon.initDispatcher(
                        (headers, request) -> Map.of(AUTHORIZATION, headers.get("authorization")));
    }

    /** Requests take turns, because Paimon's server keeps its state in plain hash maps. */
    @Override
    public synchronized MockResponse dispatch(RecordedRequest request) throws InterruptedException {
        MockResponse response = guarded.dispatch(request);
        String path = request.getPath();
        boolean isListing = request.getMethod().equals("GET") && LISTING.matcher(path).matches();
        if (!isListing || !response.getStatus().contains(" 200 ")) {
            return response;
        }
        // Its page size is a constant, so ask again for a small page. That breaks the signature,
        // which has just been checked. Of two values for a parameter, the server takes the first.
        String query = path.contains("?") ? "&" + path.substring(path.indexOf('?') + 1) : "";
        String asked = request.getRequestUrl().queryParameter("maxResults");
        int size = "1".equals(asked) ? 1 : PAGE_SIZE;
        String line = "GET %s?maxResults=%d%s HTTP/1.1".formatted(path.split("\\?")[0], size, query);
        return unguarded.dispatch(
                new RecordedRequest(
                        line, request.getHeaders(), List.of(), 0, new Buffer(), 0, new Socket()));
    }

    private synchronized void setDataToken(JsonNode step) {
        paimon.setDataToken(
                Identifier.fromString(step.get("name").asText()),
                new RESTToken(Scenario.pairs(step.get("token")), step.get("expires").asLong()));
    }

    /** The server refuses a request unless its authorization equals the one that this gives. */
    private static AuthProvider verifier(Map<String, String> options) {
        if (options.get("token.provider").equals("bear")) {
            return new BearTokenAuthProvider(options.get("token"));
        }
        DLFRequestSigner signer =
                options.get("dlf.signing-algorithm").equals("openapi")
                        ? new DLFOpenApiSigner()
                        : new DLFDefaultSigner(options.get("dlf.region"));
        DLFToken keys =
                new DLFToken(
                        options.get("dlf.access-key-id"),
                        options.get("dlf.access-key-secret"),
                        null,
                        null);
        return (headers, request) -> {
            try {
                return Map.of(AUTHORIZATION, signature(signer, keys, headers, request));
            } catch (Exception failure) {
                return Map.of(AUTHORIZATION, failure.toString());
            }
        };
    }

    /** Signs with the client's date and nonce, which the server could not reproduce. */
    private static String signature(
            DLFRequestSigner signer,
            DLFToken keys,
            Map<String, String> received,
            RESTAuthParameter request)
            throws Exception {
        String host = received.get("host");
        String securityToken =
                received.getOrDefault("x-dlf-security-token", received.get("x-acs-security-token"));
        Map<String, String> signed =
                new HashMap<>(signer.signHeaders(request.data(), Instant.now(), securityToken, host));
        for (Map.Entry<String, String> header : signed.entrySet()) {
            String name = header.getKey().toLowerCase(Locale.ROOT);
            String value = received.get(name);
            if (value != null && (name.endsWith("date") || name.endsWith("nonce"))) {
                header.setValue(value);
            } else if (!header.getValue().equals(value)) {
                throw new IllegalArgumentException("unexpected " + name + ": " + value);
            }
        }
        return signer.authorization(request, keys, host, signed);
    }
}
