"""A real Kafka broker, as source and as sink."""

import json
import signal
import time
from collections import Counter

import pytest
from confluent_kafka import Consumer, ConsumerGroupTopicPartitions, Producer, TopicPartition
from confluent_kafka.admin import NewPartitions
from servers import PASSWORD, USER, metrics, save_properties, wait_until
from topics import DEBEZIUM, SUMMING, change, finish, insert, produce, sums

KILL_COUNT = 20


def messages(kafka, topic):
    consumer = Consumer(kafka.client(group_id="reader"))
    consumer.assign([TopicPartition(topic, 0, 0)])
    end = consumer.get_watermark_offsets(TopicPartition(topic, 0), timeout=30)[1]
    found = consumer.consume(end, timeout=30)
    consumer.close()
    return [[text and json.loads(text) for text in (own.key(), own.value())] for own in found]


def test_a_topic_becomes_a_table_with_its_key(kafka, producer, jobs, read, tmp_path):
    topic = kafka.new_topic(3)
    for key in range(6):
        wrapped = {"schema": {"type": "struct"}, "payload": {"id": key}}
        produce(
            producer, topic, wrapped, change("r", after={"id": key, "v": None}), partition=key % 3
        )
    produce(
        producer, topic, {"id": 1}, change("u", after={"id": 1, "v": 7, "new": "x"}), partition=1
    )
    produce(producer, topic, {"id": 2}, change("d", before={"id": 2}), partition=2)
    produce(producer, topic, {"id": 2}, None, partition=2)
    producer.produce(topic, b"\xff", partition=0)
    producer.flush()
    command = ["ingest", "t", kafka.url(topic), *DEBEZIUM, "--until-end", "--job=j1"]
    assert f"topic {topic}, partition 0, offset 2" in finish(jobs(*command), 4)
    finish(jobs(*command, "--commit-rows=2", f"--dead-letter={tmp_path}/bad"))
    rows = {row["id"]: (row["v"], row["new"]) for row in read()}
    assert rows == {key: (None, None) for key in (0, 3, 4, 5)} | {1: (7, "x")}
    assert json.loads((tmp_path / "bad").read_text())["offset"] == 2
    group = kafka.admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions("j1")])
    offsets = {own.partition: own.offset for own in group["j1"].result().topic_partitions}
    assert offsets == {0: 3, 1: 3, 2: 4}
    assert "0 commits" in finish(jobs(*command))


@pytest.mark.parametrize("name", ["t", "{table}"])
def test_kill_9_and_a_broker_restart_lose_and_double_nothing(
    kafka, producer, jobs, read, rng, name
):
    topic, tables = kafka.new_topic(3), ["t"] if name == "t" else ["a", "b", "c"]
    expected = {table: Counter() for table in tables}
    command = ["ingest", name, kafka.url(topic), *DEBEZIUM, *SUMMING, f"--job={topic}"]
    command += ["--commit-rows=9", "--commit-interval=50ms"]

    def send():
        for table in tables:
            ids = rng.choices(range(40), k=40)
            expected[table].update(ids)
            insert(producer, topic, ids, table)
        # A new column ends a stage, and kills fall there too.
        row = {"id": 0, "n": 0, f"c{rng.randrange(6)}": 1}
        produce(producer, topic, {"id": 0}, change("c", tables[0], after=row))
        producer.flush()

    def is_current():
        return all(sums(read(table)) == expected[table] for table in tables)

    for _ in range(KILL_COUNT):
        send()
        job = jobs(*command, "-v", f"--parallelism={rng.randrange(1, 4)}")
        next(line for line in job.stderr if "commit message" in line)
        time.sleep(rng.uniform(0, 0.3))
        job.kill()
        finish(job, -signal.SIGKILL)
    job = jobs(*command)
    # The first restart meets the job as it starts, and the second as it runs.
    for _ in range(2):
        send()
        kafka.stop()
        kafka.start()
        send()
        wait_until(lambda: job.poll() is not None or is_current(), "the job to catch up", 240)
    job.terminate()
    finish(job)
    assert is_current()


def test_new_partitions_and_topics_are_found_and_metrics_follow(kafka, producer, jobs, read):
    topic = kafka.new_topic(1)
    insert(producer, topic, [1], "a")
    flags = ["--commit-interval=100ms", "--metrics-address=127.0.0.1:0"]
    job = jobs("ingest", "{table}", kafka.url(f"{topic}*"), *DEBEZIUM, *flags)
    url = job.stderr.readline().split()[-1]
    wait_until(lambda: read("a"), "the first row")
    kafka.admin.create_partitions([NewPartitions(topic, 2)])[topic].result()
    wait_until(lambda: len(kafka.admin.list_topics().topics[topic].partitions) == 2, "a partition")
    insert(Producer(kafka.client()), topic, [2], "a", partition=1)
    insert(producer, kafka.new_topic(1, f"{topic}-later"), [3], "b")
    wait_until(lambda: metrics(url)["rows_committed_total"] == 3, "all rows")
    wait_until(lambda: metrics(url).get('sorted_runs{table="default.b"}') == 1, "the sorted runs")
    found = metrics(url)
    assert (found["lag_messages"], found["dead_letters_total"], found["commits_total"]) == (0, 0, 3)
    assert found["commit_duration_seconds_sum"] > 0 and found["memory_resident_bytes"] > 1e6
    assert found['needs_new_copy{table="default.b"}'] == 0
    job.terminate()
    finish(job)
    assert (sums(read("a")), sums(read("b"))) == ({1: 1, 2: 1}, {3: 1})


def test_only_committed_transactions_are_read(kafka, jobs, read):
    topic = kafka.new_topic(1)
    producer = Producer(kafka.client(transactional_id=topic))
    producer.init_transactions(60)
    command = ["ingest", "t", kafka.url(topic), *DEBEZIUM, *SUMMING, "--until-end", "--job=j2"]
    for key, end in enumerate([producer.commit_transaction, producer.abort_transaction, None]):
        producer.begin_transaction()
        insert(producer, topic, [key])
        if end:
            end(60)
    finish(jobs(*command))
    assert sums(read()) == {0: 1}
    producer.commit_transaction(60)
    wait_until(lambda: finish(jobs(*command)) and len(read()) == 2, "the last transaction")
    assert sums(read()) == {0: 1, 2: 1}


def test_a_job_starts_where_it_is_told_and_never_skips_lost_offsets(kafka, producer, jobs, read):
    topic = kafka.new_topic(1)
    now = int(time.time() * 1000)
    insert(producer, topic, [1], timestamp=now - 60_000)
    insert(producer, topic, [2, 3], timestamp=now)
    consumer = Consumer(kafka.client(group_id=topic))
    consumer.commit(offsets=[TopicPartition(topic, 0, 2)], asynchronous=False)
    consumer.close()

    def ingest(table, *flags, exit_code=0):
        command = ["ingest", table, kafka.url(topic), *DEBEZIUM, "--until-end", *flags]
        return finish(jobs(*command), exit_code)

    for start, ids in [
        ("earliest", {1, 2, 3}),
        (now - 1, {2, 3}),
        ("latest", set()),
        ("group", {3}),
    ]:
        ingest(f"t{start}", f"--start={start}", *[f"--kafka=group.id={topic}"] * (start == "group"))
        assert set(sums(read(f"t{start}"))) == ids
    assert "has no offsets" in ingest("t", "--start=group", "--kafka=group.id=typo", exit_code=2)
    ingest("t", "--job=j3")
    insert(producer, topic, [4, 5, 6])
    for deletion in kafka.admin.delete_records([TopicPartition(topic, 0, 5)]).values():
        deletion.result()
    assert "offsets 3 to 4 were lost to retention" in ingest("t", "--job=j3", exit_code=4)
    for prefix in ("", "topic."):
        assert "always" in ingest("t", f"--kafka={prefix}auto.offset.reset=latest", exit_code=2)
    assert "pass a time" in ingest("absent", "--job=j5", "--start=latest", exit_code=2)
    assert "no topic absent" in finish(jobs("ingest", "t", kafka.url("absent"), *DEBEZIUM), 4)


def test_tls_and_sasl_work_and_their_secrets_stay_unseen(kafka, producer, jobs, read, tmp_path):
    topic = kafka.new_topic(1)
    produce(producer, topic, 0, {"id": 1, "n": 1})
    producer.flush()
    login = {"sasl.mechanism": "PLAIN", "sasl.username": USER, "sasl.password": PASSWORD}
    tls = {"security.protocol": "SASL_SSL", "ssl.ca.location": kafka.certificate, "debug": "all"}
    settings = save_properties(kafka.directory / "client.properties", login | tls)

    def ingest(address, *flags, exit_code):
        command = ["ingest", "t", f"kafka://{address}/{topic}", "--format=jsonl", "--create"]
        command += ["--until-end", "--job=j4", "-vv", f"--kafka-config={settings}", *flags]
        errors = finish(jobs(*command), exit_code)
        assert PASSWORD not in errors
        return "".join(line for line in errors.splitlines() if " DEBUG " not in line)

    ingest(kafka.tls_address, exit_code=0)
    assert sums(read()) == {1: 1}
    wrong = ["--kafka=security.protocol=SASL_PLAINTEXT", f"--kafka=sasl.password={PASSWORD}!"]
    assert "Authentication failed" in ingest(
        kafka.sasl_address, *wrong, "--kafka=debug=conf", exit_code=4
    )
    assert "sasl.pasword" in ingest(
        kafka.tls_address, f"--kafka=sasl.pasword={PASSWORD}", exit_code=2
    )
    ingest(kafka.tls_address, f"--kafka=sasl.password: {PASSWORD}==", exit_code=2)
    ingest(f"{USER}:{PASSWORD}@{kafka.tls_address}", exit_code=2)
    files = (path for path in tmp_path.rglob("*") if path.is_file())
    assert not [path for path in files if PASSWORD.encode() in path.read_bytes()]


def test_a_flattened_tombstone_deletes_its_key(kafka, producer, jobs, read):
    topic = kafka.new_topic(2)
    for key, value in [(1, {"id": 1, "n": 1}), (2, {"id": 2, "n": 1}), (1, None)]:
        produce(producer, topic, {"id": key}, value)
    producer.flush()
    finish(jobs("ingest", "t", kafka.url(topic), *DEBEZIUM, "--flattened", "--until-end"))
    assert sums(read()) == {2: 1}


@pytest.mark.parametrize("target", [["a", "--source-table=a"], ["{table}"]])
def test_a_flattened_tombstone_stays_with_its_topics_table(kafka, producer, jobs, read, target):
    first = kafka.new_topic(1)
    topics = {"a": first, "b": kafka.new_topic(1, f"{first}-b")}
    command = ["ingest", target[0], kafka.url(f"{first}*"), *DEBEZIUM, *target[1:]]
    command += ["--flattened", "--until-end", f"--job={first}"]
    for table, topic in topics.items():
        for key in (1, 2):
            produce(producer, topic, {"id": key}, {"id": key, "n": 1, "__table": table})
    producer.flush()
    finish(jobs(*command))
    produce(producer, topics["a"], {"id": 1}, None)
    produce(producer, topics["b"], {"id": 2}, None)
    producer.flush()
    finish(jobs(*command))
    assert sums(read("a")) == {2: 1}


def test_tail_publishes_a_changelog_that_rebuilds_the_table(kafka, jobs, read, tmp_path):
    topic, file = kafka.new_topic(1), tmp_path / "rows.csv"
    flags = ["--create", "--primary-key=id", "-obucket=1", "-ochangelog-producer=lookup"]
    flags += ["-orowkind.field=op"]
    tail = ["tail", "t", f"--to={kafka.url(topic)}", "--consumer=c", "--until-end"]
    for rows in ["+I,1,12.30\n+I,2,0.05\n", "+U,1,7.00\n-D,2,0.00\n"]:
        file.write_text("op,id,n\n" + rows)
        finish(jobs("ingest", "t", file, *flags))
        finish(jobs(*tail, "--columns=id,n"))
    one, two, new = {"id": 1, "n": 12.3}, {"id": 2, "n": 0.05}, {"id": 1, "n": 7}
    found = [(key, v and (v["op"], v["before"], v["after"])) for key, v in messages(kafka, topic)]
    assert found == [
        ({"id": 1}, ("c", None, one)),
        ({"id": 2}, ("c", None, two)),
        ({"id": 1}, ("u", one, new)),
        ({"id": 2}, ("d", two, None)),
        ({"id": 2}, None),
    ]
    finish(jobs("ingest", "copy", kafka.url(topic), *DEBEZIUM, "--until-end"))
    assert read("copy") == [{"id": 1, "n": "7.00"}]
    assert 'need column "id"' in finish(jobs(*tail, "--columns=n"), 2)


def test_tail_keeps_its_place_when_the_broker_refuses_a_change(kafka, jobs, tmp_path):
    topic, file = kafka.new_topic(1), tmp_path / "rows.csv"
    tail = ["tail", "t", f"--to={kafka.url(topic)}", "--consumer=c", "--until-end"]
    file.write_text(f"id,v\n1,{'x' * 2_000_000}\n")
    finish(jobs("ingest", "t", file, "--create", "--primary-key=id"))
    large = "--kafka=message.max.bytes=9000000"
    assert "too large" in finish(jobs(*tail, large), 4)
    finish(jobs(*tail, large, "--kafka=compression.type=gzip"))
    assert [key for key, _ in messages(kafka, topic)] == [{"id": 1}]
