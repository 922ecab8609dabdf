"""What reaches a real terminal."""

import contextlib
import json
import os
import pty
import subprocess

import pytest

ODD = "a\x1b[2J\x07\r\x7f\x9b\u202e"
COMMANDS = [
    ["read", "t"],
    ["tail", "t", "--until-end"],
    ["lookup", "t", "1"],
    ["sql", "-e", "SELECT * FROM t"],
]


def shown(alluvium, directory, *words):
    ours, theirs = pty.openpty()
    streams = {"stdin": subprocess.DEVNULL, "stdout": theirs, "stderr": theirs}
    with subprocess.Popen(
        [alluvium.binary, *words], cwd=directory, env={"NO_COLOR": "1"}, **streams
    ):
        os.close(theirs)
        text = b""
        # Linux reports the other side's end as an error.
        with contextlib.suppress(OSError):
            while chunk := os.read(ours, 65536):
                text += chunk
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
