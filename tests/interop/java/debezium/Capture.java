import io.debezium.engine.ChangeEvent;
import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.format.Json;
import java.io.FileReader;
import java.io.Reader;
import java.nio.charset.StandardCharsets;
import java.util.Map;
import java.util.Properties;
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
                                                producer.send(record(event));
                                                committer.markProcessed(event);
                                            }
                                            producer.flush();
                                            committer.markBatchFinished();
                                        })
                                .build()) {
            engine.run();
        }
    }

    private static ProducerRecord<String, String> record(ChangeEvent<String, String> event) {
        return new ProducerRecord<>(event.destination(), event.key(), event.value());
    }
}
