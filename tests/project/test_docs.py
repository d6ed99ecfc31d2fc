import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from testbed.server import BUILD, KEYJOIN, ROOT
from tests.support.jobs import output_rows, pipeline_sql

PAGES = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]


def test_the_guide_quotes_the_example_that_is_compiled():
    example = " ".join((ROOT / "examples/connector/notes.cpp").read_text().split())
    quoted = re.findall(r"```cpp\n(.*?)```", (ROOT / "docs/connectors.md").read_text(), re.S)
    assert [" ".join(code.split()) in example for code in quoted] == [True] * 3


def readme_code(language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "README.md").read_text(), re.S)[1]


def test_the_job_in_the_readme(postgres):
    postgres.execute("CREATE TABLE customers AS SELECT 7::bigint AS id, 'Al' AS name, 'gold' AS tier")
    Path("incoming").mkdir()
    Path("incoming/a.json").write_text('{"id": 1, "customer_id": 7, "amount": 2.5}\n{"id": 2, "customer_id": 8}\n')
    attach = postgres.attach_sql().replace(" AS db ", " AS shop ")
    Path("job.sql").write_text(re.sub(r"ATTACH [^;]*", attach, readme_code("sql")))
    subprocess.run([KEYJOIN, "run", "job.sql"], check=True)
    assert output_rows() == [(1, 7, 2.5, "Al", "gold"), (2, 8, None, None, None)]


def test_the_commands_in_the_readme():
    """make only plans its targets, as one of them runs this test."""
    for line in readme_code("sh").splitlines():
        program, *arguments = shlex.split(line, comments=True)
        program = BUILD / program.removeprefix("build/") if program.startswith("build/") else program
        dry_run = ["--dry-run"] if program == "make" else []
        assert subprocess.run([program, *dry_run, *arguments], cwd=ROOT, capture_output=True, check=True).stdout


def test_the_tutorial_prints_what_it_shows(work):
    Path("examples").symlink_to(ROOT / "examples")
    Path("build").symlink_to(BUILD)
    steps = re.findall(r"```sh\n(.*?)```(?:\n\n```text\n(.*?)```)?", (ROOT / "docs/tutorial.md").read_text(), re.S)
    script = "echo NEXT\n".join(commands for commands, _ in steps)
    variables = {"TMPDIR": str(work), "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.run(
        ["bash", "-ec", script], env=os.environ | variables, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    printed = zip(done.stdout.split("NEXT\n"), steps, strict=True)
    assert [text for text, (_, shown) in printed if shown] == [shown for _, shown in steps if shown]
    assert 0 < int(re.findall(r"resumed after batch (\d+)", done.stderr)[0]) < 10


def test_each_page_opens_with_its_purpose_and_an_example_before_any_table():
    for page in PAGES:
        title, *blocks = re.sub(r"<!--.*-->\n\n", "", page.read_text()).split("\n\n")
        assert title.startswith("# "), page.name
        assert blocks[0].endswith((".", ":")), page.name
        assert next(block for block in blocks if block.startswith(("```", "|"))).startswith("```"), page.name


def test_console_examples_print_what_they_show():
    examples = [
        each for page in PAGES for each in re.findall(r"```console\n\$ (.*?)\n(.*?)```", page.read_text(), re.S)
    ]
    assert examples
    for command, shown in examples:
        variables = {"PATH": f"{KEYJOIN.parent}:{os.environ['PATH']}"}
        done = subprocess.run(["bash", "-c", command], env=os.environ | variables, capture_output=True, text=True)
        assert done.stdout + done.stderr == shown


def test_links_lead_somewhere():
    for page in PAGES:
        for file, anchor in re.findall(r"]\(([\w./-]*)#?([\w-]*)\)", page.read_text()):
            text = (page.parent / file if file else page).read_text(errors="replace")
            headings = [heading.lower().replace(" ", "-") for heading in re.findall(r"^#+ (.*)", text, re.M)]
            assert not anchor or anchor in headings, (page.name, file, anchor)


def test_each_shape_in_the_manual_runs_and_finds_rows(engine, postgres):
    postgres.execute("""
        CREATE TABLE customers AS SELECT 1 AS id;
        CREATE TABLE rates AS SELECT 'eur' AS currency, timestamp '2026-01-01' AS valid_from;
        CREATE TABLE checks AS SELECT 1 AS user_id, 'ok' AS status, timestamp '2026-01-01' AS checked_at;
        CREATE TABLE products AS SELECT 'pen' AS sku, 'Pen' AS name;
        CREATE TABLE users AS SELECT 1 AS id, 'A@x.org' AS email, jsonb '{"card": "7"}' AS profile;
        CREATE TABLE networks AS SELECT cidr '10.0.0.0/8' AS cidr, 'SE' AS country""")
    engine.rows(postgres.attach_sql())
    engine.stream("payments", "SELECT 1 AS id, 1 AS user_id, 'eur' AS currency, TIMESTAMP '2026-02-01' AS ts")
    engine.stream("logins", "SELECT '10.1.2.3' AS ip")
    ids = "1 AS id, 1 AS customer_id, 1 AS buyer_id, 2 AS seller_id"
    engine.stream("orders", f"SELECT {ids}, ['pen'] AS skus, 'a@x.org' AS email, '7' AS card")
    engine.rows("COPY (SELECT 1 AS id) TO 'wanted.parquet'")
    code = ";".join(re.findall(r"```sql\n(.*?)```", (ROOT / "docs/lookup-joins.md").read_text(), re.S))
    for number, sql in enumerate(each for each in code.split(";") if each.strip()):
        if "wanted.parquet" not in sql:
            engine.rows(pipeline_sql(sql, f"out{number}", f"p{number}", checkpoint=None))
        [row] = engine.rows(sql)
        assert None not in row, sql
