"""The SQL shell, on a real terminal."""

import contextlib
import os
import pty
import select
import signal

UP, CTRL_C, CTRL_D = "\x1b[A", "\x03", "\x04"


@contextlib.contextmanager
def shell(alluvium, home):
    """Yields a function that types, and waits until each of some texts has appeared in turn."""
    pid, terminal = pty.fork()
    if pid == 0:
        env = {"HOME": str(home), "TERM": "xterm"}
        os.execve(alluvium.binary, ["alluvium", "sql", f"--warehouse={home}/lake"], env)

    def enter(keys, *texts):
        os.write(terminal, keys.encode())
        shown = b""
        for text in texts:
            while text.encode() not in shown:
                assert select.select([terminal], [], [], 60)[0], f"no {text!r} in {shown!r}"
                shown += os.read(terminal, 4096)
            shown = shown.split(text.encode(), 1)[1]

    try:
        enter("", "alluvium> ")
        yield enter
        os.write(terminal, CTRL_D.encode())
    except BaseException:
        os.kill(pid, signal.SIGKILL)
        raise
    finally:
        status = os.waitpid(pid, 0)[1]
        os.close(terminal)
    assert status == 0


def test_lines_errors_interrupts_and_history(alluvium, tmp_path):
    prompt = "alluvium> "
    with shell(alluvium, tmp_path) as enter:
        enter("SELECT nothing;\r", "error", prompt)
        enter("SELECT 'abandoned\r", "-> ")
        enter(CTRL_C, prompt)
        enter("CREATE TEMPORARY TABLE e (k INT) WITH ('connector' = 'datagen');\r", "\n", prompt)
        enter("CREATE TABLE t (k INT);\r", "\n", prompt)
        enter("INSERT INTO t SELECT * FROM e;\r", "endless")
        enter(CTRL_C, prompt)
        enter("SELECT 'a;' ||\r", "-> ")
        enter("'b' AS v;\r", "a;b", prompt)
        enter("SET 's3.secret-key' = 'hidden';\r", "\n", prompt)
    assert "hidden" not in (tmp_path / ".alluvium_history").read_text()
    with shell(alluvium, tmp_path) as enter:
        enter(UP + "\r", "a;b", prompt)
