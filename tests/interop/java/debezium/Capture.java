import io.debezium.engine.ChangeEvent;
import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.format.Json;
import java.io.FileReader;
import java.io.Reader;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

/** Runs Debezium with the properties in a file, and passes its records to a broker untouched. */
public final class Capture {
    private Capture() {}

    public static void main(String[] arguments) throws Exception {
        Properties properties = new Properties();
        try (Reader file = new FileReader(arguments[0], StandardCharsets.UTF_8)) {
            properties.load(file);
        }
        Map<String, Object> settings = Map.of("bootstrap.servers", arguments[1]);
        try (KafkaProducer<String, String> producer =
                        new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer());
                DebeziumEngine<ChangeEvent<String, String>> engine =
                        DebeziumEngine.create(Json.class)
                                .using(properties)
                                .notifying(
                                        (events, committer) -> {
                                            for (ChangeEvent<String, String> event : events) {
                                                send(producer, event);
                                                committer.markProcessed(event);
                                            }
                                            committer.markBatchFinished();
                                        })
                                .build()) {
            engine.run();
        }
    }

    /** Waits for the broker, so that a record which a new topic refuses is not overtaken and lost. */
    private static void send(KafkaProducer<String, String> producer, ChangeEvent<String, String> event)
            throws InterruptedException {
        try {
            producer.send(new ProducerRecord<>(event.destination(), event.key(), event.value())).get();
        } catch (ExecutionException cause) {
            throw new IllegalStateException(cause);
        }
    }
}
