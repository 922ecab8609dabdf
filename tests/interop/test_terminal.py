"""What reaches a real terminal."""

import contextlib
import json
import os
import pty
import re
import subprocess
import termios
import threading

import pytest

ODD = "a\x1b[2J\x07\r\x7f\x9b\u202e"
COMMANDS = [
    ["read", "t"],
    ["tail", "t", "--until-end"],
    ["lookup", "t", "1"],
    ["sql", "-e", "SELECT * FROM t"],
]


def shown(alluvium, directory, *words, stdin=subprocess.DEVNULL, on_text=lambda text: None):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (40, 120))
    streams = {"stdin": stdin, "stdout": theirs, "stderr": theirs}
    variables = (
        {"NO_COLOR": "1", "TERM": "xterm"} if stdin != subprocess.DEVNULL else {"NO_COLOR": "1"}
    )
    with subprocess.Popen([alluvium.binary, *words], cwd=directory, env=variables, **streams):
        os.close(theirs)
        text = b""
        # Linux reports the other side's end as an error.
        with contextlib.suppress(OSError):
            while chunk := os.read(ours, 65536):
                text += chunk
                on_text(text.decode(errors="replace"))
    os.close(ours)
    return text.decode().replace("\r\n", "\n")


@pytest.mark.parametrize("output", ["table", "csv", "jsonl"])
def test_no_format_passes_control_characters(alluvium, tmp_path, output):
    (tmp_path / "a.jsonl").write_text(json.dumps({"id": 1, ODD: ODD}))
    shown(alluvium, tmp_path, "ingest", "t", "a.jsonl", "--create", "--primary-key=id")
    for words in COMMANDS:
        text = shown(alluvium, tmp_path, *words, f"--output={output}")
        assert text.count("[2J") == 2 and not set(text) & set(ODD) - set("a[2J"), text
        if output == "jsonl":
            assert json.loads(text.splitlines()[0])[ODD] == ODD
    piped = subprocess.check_output([alluvium.binary, "read", "t"], cwd=tmp_path)
    assert piped.decode().count(ODD) == 2


def test_each_table_has_a_line_of_progress(alluvium, tmp_path):
    reader, writer = os.pipe()
    feed = os.fdopen(writer, "w")
    for table, count in [("a", 3), ("b", 1)]:
        for key in range(count):
            source = {"db": "shop", "table": table}
            print(json.dumps({"op": "c", "after": {"id": key}, "source": source}), file=feed)
    feed.flush()
    lines = re.compile(r"lake\.a +running +3 rows +1 commit\s+lake\.b +running +1 rows")
    deadline = threading.Timer(60, feed.close)
    deadline.start()
    words = ["ingest", "lake.{table}", "-", "--format=debezium-json", "--create"]
    words += ["--primary-key=id", "--commit-interval=200ms"]
    text = shown(
        alluvium,
        tmp_path,
        *words,
        stdin=reader,
        on_text=lambda own: lines.search(own) and feed.close(),
    )
    deadline.cancel()
    assert lines.search(text), text
