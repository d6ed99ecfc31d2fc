"""The shell, on a pseudo-terminal."""

import contextlib
import os
import pty
import select
import signal
import stat
import termios
import time
from pathlib import Path

import pytest

from testbed.server import wait_until
from tests.support.cli import keyjoin, running
from tests.support.jobs import add_events, output_ids, pipeline_sql

PROMPT = "keyjoin> "
UP = "\x1b[A"


class Terminal:
    def __init__(self, descriptor, process):
        self.descriptor, self.process, self.unread = descriptor, process, b""

    def until(self, text):
        """What was shown up to and with this text."""
        deadline = time.monotonic() + 60
        while text.encode() not in self.unread:
            assert time.monotonic() < deadline, (text, self.unread)
            if select.select([self.descriptor], [], [], 0.1)[0]:
                self.unread += os.read(self.descriptor, 65536)
        before, _, self.unread = self.unread.partition(text.encode())
        # libedit takes the terminal over just after it shows a prompt, and keys pressed sooner are echoed twice.
        while text in (PROMPT, "... ") and termios.tcgetattr(self.descriptor)[3] & termios.ICANON:
            assert time.monotonic() < deadline
            time.sleep(0.005)
        return before.decode() + text

    def press(self, keys):
        os.write(self.descriptor, keys.encode())

    def enter(self, line, prompt=PROMPT):
        """The lines that are shown in answer."""
        self.press(line + "\r")
        self.until("\n")
        return self.until(prompt).splitlines()[:-1]


@contextlib.contextmanager
def shell(*arguments):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(ours, (50, 400))
    environment = {"HOME": str(Path.cwd()), "TERM": "xterm"}
    with running(*arguments, env=environment, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        terminal = Terminal(ours, process)
        terminal.until(PROMPT)
        yield terminal
    os.close(ours)
    os.close(theirs)


@pytest.fixture
def terminal():
    with shell("shell", "--format", "csv", "--no-header") as opened:
        yield opened


def test_a_bare_call_starts_it_only_on_a_terminal():
    with shell() as terminal:
        assert any("CREATE PIPELINE" in line for line in terminal.enter("help"))
        terminal.press("\x04")
        assert terminal.process.wait(60) == 0
    assert "A command is required" in keyjoin(status=2).stderr
    assert "needs a terminal" in keyjoin("shell", status=2).stderr


def test_statements_span_lines_and_an_error_ends_nothing(terminal):
    assert terminal.enter("SELECT 'a;", "... ") == []
    assert terminal.enter("é' -- not yet;", "... ") == []
    assert terminal.enter("; SELECT 2;") == ['"a;', 'é"', "2"]
    assert "[SQL." in terminal.enter("SELEC 1;")[0]
    assert "[BAD_INPUT.STDIN_IN_USE]" in terminal.enter("FROM stream_stdin();")[0]
    assert terminal.enter("SELECT 4;\x02\x022") == ["24"]
    assert terminal.enter(UP) == ["24"]


def test_files_run_first_and_tab_completes_keywords_and_tables(sqlite):
    sqlite.create_customers(3)
    Path("a.sql").write_text(sqlite.attach_sql("shop"))
    Path("b.sql").write_text('CREATE TABLE "My Orders" AS SELECT 2 AS id; CREATE TABLE myself (a INT)')
    with shell("shell", "a.sql", "b.sql", "--format", "csv", "--no-header") as terminal:
        for keys, shown in [
            ("SELE", "CT"),
            (' /*+ EXTERNAL_LOOKUP(c) */ name FROM "My', 'Orders"'),
            (" JOIN shop.cu", "stomers"),
        ]:
            terminal.press(keys + "\t")
            terminal.until(shown)
        assert terminal.enter(" c USING (id);") == ["c2"]
        assert terminal.enter("SELECT 'sele\ty' = 'sele' || chr(9) || 'y';") == ["true"]
        terminal.press("FROM stream_\t")
        assert "stream_files" in terminal.until("stream_kafka")


def test_a_list_of_completions_is_not_erased_under_a_wrapped_line(terminal):
    terminal.press(f"SELECT '{'x' * 500}' FROM stream_")
    terminal.until("FROM stream_")
    terminal.press("\t")
    terminal.until("stream_kafka")
    assert UP not in terminal.until("FROM stream_")


def test_a_line_wraps_at_the_width_that_the_window_has_now(terminal):
    termios.tcsetwinsize(terminal.descriptor, (50, 40))

    def goes_up_to_the_start_of_a_long_line():
        terminal.press("x" * 60 + "\x01@")
        shown = terminal.until("@")
        terminal.press("\x01\x0b")
        return UP in shown or "\x1b[1A" in shown

    wait_until(lambda: time.sleep(0.1) or goes_up_to_the_start_of_a_long_line(), "the new width")


@pytest.mark.parametrize(("before", "after"), [((50, 400), (50, 40)), ((50, 40), (2, 400))])
def test_a_line_is_drawn_again_when_the_window_shrinks_past_its_cursor(terminal, before, after):
    termios.tcsetwinsize(terminal.descriptor, before)
    terminal.press("SELECT 40 + 2;\r")
    terminal.until("42")
    terminal.until(PROMPT)
    terminal.press("SELECT length('" + "x" * 200 + "@")
    terminal.until("@")
    termios.tcsetwinsize(terminal.descriptor, after)
    terminal.until(PROMPT + "SELECT")
    terminal.until("@")
    terminal.press("') + 1000;\r")
    terminal.until("1201")


def test_editing_goes_on_after_another_program_has_reset_the_terminal(terminal):
    """As a shell does between Ctrl-Z and fg."""
    terminal.press("SELECT 4")
    terminal.until("4")
    modes = termios.tcgetattr(terminal.descriptor)
    modes[3] |= termios.ICANON | termios.ECHO
    termios.tcsetattr(terminal.descriptor, termios.TCSANOW, modes)
    terminal.until(f"{PROMPT}SELECT 4")
    assert terminal.enter("2;") == ["42"]


def test_hints_apply(terminal):
    plan = terminal.enter(
        "EXPLAIN SELECT /*+ SHUFFLE_REPLICATE_NL(a) */ * FROM range(9) a JOIN range(9) b USING (range);"
    )
    assert plan
    assert not any("HASH_JOIN" in line for line in plan)


def test_ctrl_c_cancels_one_statement_and_pipelines_go_on(terminal):
    add_events("a", [1])
    terminal.enter(pipeline_sql(trigger=None) + ";")
    terminal.press("SELECT 6 * 7; SELECT count(*) FROM range(1e15::BIGINT); CREATE TABLE never (a INT);\r")
    terminal.until("42")
    terminal.process.send_signal(signal.SIGINT)
    terminal.until("[CANCELLED]")
    terminal.until(PROMPT)
    terminal.enter("SELECT 'unfinished", "... ")
    terminal.process.send_signal(signal.SIGINT)
    terminal.until(PROMPT)
    assert terminal.enter("SELECT count(*) FROM duckdb_tables();") == ["0"]
    add_events("b", [2])
    wait_until(lambda: output_ids() == [1, 2], "the second batch")
    terminal.press("quit\r")
    terminal.until("p: stopped after batch")
    assert terminal.process.wait(60) == 0


def test_a_failure_in_the_background_is_shown_and_the_typed_line_is_kept(terminal):
    add_events("a", [1])
    terminal.enter(pipeline_sql(trigger=None) + ";")
    terminal.press("SELECT 1")
    terminal.until("SELECT 1")
    add_events("b", ["x"])
    terminal.until("[BAD_INPUT.RECORD]")
    terminal.until(f"{PROMPT}SELECT 1")
    assert terminal.enter("7;") == ["17"]
    terminal.process.terminate()
    assert terminal.process.wait(60) == 0


def test_the_history_is_kept_without_passwords(terminal):
    terminal.enter("SELECT 7 AS customer_key;")
    for statement in [
        "CREATE SECRET s (TYPE postgres, PASSWORD 'hunter2');",
        "CREATE SECRT s (TYPE postgres, PASSWORD hunter2);",
        "SELECT 'postgresql://app:hunter2@db/shop';",
        "SELECT 'host=db password = hunter2';",
        "SELECT 'https://host/users?key=hunter2';",
        "SELECT {'Authorization': 'Bearer hunter2'};",
        "SELECT f(headers = {'X-Auth': 'hunter2'});",
        "SELECT 'https://hunter2@host/users';",
        "SET s3_secret_access_key = 'hunter2';",
    ]:
        terminal.enter(statement)
    history = Path(".keyjoin_history")
    assert ("hunter2" in history.read_text(), stat.S_IMODE(history.stat().st_mode)) == (False, 0o600)
    with shell("shell", "--format", "csv") as later:
        assert later.enter(UP) == ["customer_key", "7"]
