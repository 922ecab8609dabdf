"""The GIL, signals and forks. Each case is a program of its own, so that a hang is a failure."""

import os
import signal
import socket
import subprocess
import sys
import textwrap

import pytest
from rows import data_files, keys

PATIENCE_SECONDS = 60
START = """
import alluvium, gc, os, signal, sys, threading, pyarrow as pa
signal.signal(signal.SIGINT, signal.default_int_handler)
table = alluvium.Catalog(sys.argv[1]).table("t")
"""


@pytest.fixture
def start(table, tmp_path):
    started = []

    def start(program, *arguments):
        code = START + textwrap.dedent(program)
        words = [sys.executable, "-u", "-c", code, str(tmp_path), *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        started.append(subprocess.Popen(words, text=True, start_new_session=True, **pipes))
        return started[-1]

    yield start
    for process in started:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def output(process, code=0):
    text = process.communicate(timeout=PATIENCE_SECONDS)[0]
    assert process.returncode == code, text
    return text


def interrupt(process):
    process.send_signal(signal.SIGINT)
    text = output(process, -signal.SIGINT)
    assert "KeyboardInterrupt" in text
    return text


@pytest.mark.parametrize(
    "call", ["table.write({'k': [2]})", "table.to_arrow()", "table.compact()", "pa.table(table)"]
)
def test_other_threads_run_during_a_call(table, start, call):
    """The call waits at a named pipe, which only another Python thread can fill."""
    table.write({"k": [1]})
    program = f"""
        hint = table.location + "/snapshot/LATEST"
        os.rename(hint, hint + ".aside")
        os.mkfifo(hint)

        def unblock():
            with open(hint, "w") as pipe:
                os.rename(hint + ".aside", hint)
                print("ran beside it")
                pipe.write("1")

        threading.Thread(target=unblock, daemon=True).start()
        {call}
    """
    assert output(start(program)) == "ran beside it\n"


def test_ctrl_c_ends_a_write_and_leaves_nothing(table, start):
    process = start("""
        def source():
            batch = pa.record_batch({"k": range(100_000), "v": ["x" * 100] * 100_000})
            yield from [batch] * 5
            print("under way")
            while True:
                yield batch

        table.write(source())
    """)
    assert process.stdout.readline() == "under way\n"
    interrupt(process)
    assert (table.latest_snapshot_id(), data_files(table)) == (None, [])


def test_ctrl_c_ends_a_waiting_stream_and_the_table_stays_usable(table, start):
    table.write({"k": [1]})
    process = start("""
        try:
            for batch in table.tail():
                threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
        except KeyboardInterrupt:
            table.write({"k": [2]})
    """)
    output(process)
    assert keys(table) == [1, 2]


def test_ctrl_c_ends_a_write_that_follows_another_table(table, log, start):
    log.write({"k": [1]})
    process = start("""
        def signal_once_it_waits():
            next(iter(table.tail(1)))
            os.kill(os.getpid(), signal.SIGINT)

        threading.Thread(target=signal_once_it_waits).start()
        changes = alluvium.Catalog(sys.argv[1]).table("log").tail()
        table.write(changes, kind_column="rowkind", commit_interval=0.05)
    """)
    assert "The first 1 rows are committed" in output(process, -signal.SIGINT)


def test_ctrl_c_does_not_wait_for_a_silent_store(start):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(PATIENCE_SECONDS)
        program = """
            keys = {"s3.access-key": "a", "s3.secret-key": "b", "s3.region": "us-east-1"}
            store = {"s3.endpoint": f"http://127.0.0.1:{sys.argv[2]}", "s3.path.style.access": True}
            alluvium.Catalog("s3://lake/w", keys | store).table("t")
        """
        process = start(program, server.getsockname()[1])
        with server.accept()[0]:
            interrupt(process)


def test_a_child_uses_the_table_and_leaves_the_parents_work_alone(table, start):
    process = start("""
        big = {"k": range(10, 50_000), "v": [f"{n:0100}" for n in range(10, 50_000)]}
        table.write(big)
        table.write(big)
        table.compact(full=True)
        table.lookup([10])
        batches, writer = iter(table.scan()), table.writer()
        row_count = next(batches).num_rows
        writer.write({"k": [1], "v": [None]})
        if os.fork() == 0:
            table.write([pa.table(big), pa.table({"k": [2], "v": ["b"]})])
            table.compact(full=True)
            assert (table.to_arrow().num_rows, table.lookup([2]).num_rows) == (49_991, 1)
            for use in (writer.prepare, lambda: next(batches)):
                try:
                    use()
                except alluvium.InvalidArgumentError as error:
                    print(error)
            writer.close()
            del writer, batches
            gc.collect()
            sys.exit()
        assert os.wait()[1] == 0
        assert row_count + sum(batch.num_rows for batch in batches) == 49_990
        table.commit(writer.prepare())
    """)
    assert output(process).count("before a fork") == 2
    assert keys(table) == [1, 2, *range(10, 50_000)]


def test_a_program_ends_cleanly_with_work_left_open(table, start):
    table.write({"k": range(50_000), "v": [f"{number:0100}" for number in range(50_000)]})
    program = """
        import duckdb
        assert duckdb.sql("SELECT k FROM \\"table\\" LIMIT 1").fetchall() == [(0,)]
        reader, writer = pa.RecordBatchReader.from_stream(table), table.writer()
        reader.read_next_batch()
        writer.write({"k": [1], "v": [None]})
    """
    assert output(start(program)) == ""


def test_the_stubs_match_the_native_module(tmp_path):
    (tmp_path / "mypy.ini").write_text("[mypy]\nignore_missing_imports = true\n")
    words = ["mypy.stubtest", "alluvium._native", "--mypy-config-file=mypy.ini"]
    result = subprocess.run([sys.executable, "-m", *words], cwd=tmp_path, capture_output=True)
    assert result.returncode == 0, result.stdout.decode()
