"""Prints docs/errors.md from the catalogue in the built program. See `make docs`."""

import itertools
import json
import re
import subprocess

from keyjoin._files import program_path

INTRODUCTION = """\
# Errors

<!-- Generated from src/base/error_catalog.cpp by `make docs`. -->

An error gives its name, what happened, the remedy and an SQLSTATE. Names and SQLSTATEs are stable, and the wording is
not. `FROM keyjoin_errors()` lists the catalogue.

```console
$ keyjoin sql "CALL stop_pipeline('copy')"
[INVALID_PIPELINE.UNKNOWN] There is no pipeline named copy. FROM keyjoin_pipelines() lists them. SQLSTATE: 42704
```

| Kind | Meaning | Exit status |
|---|---|---|
| statement | The call or statement is wrong. | 2 |
| runtime | Something failed while running. | 1 |
| transient | A store or broker is down or slow. With `on_failure = 'retry'`, a pipeline repeats the batch. | 1 |"""


def cell(text: str) -> str:
    return re.sub(r"([*$|<])", r"\\\1", re.sub(r"\{\d}", "…", text))


def main() -> None:
    command = [str(program_path()), "sql", "--format", "json", "FROM keyjoin_errors()"]
    errors = [json.loads(line) for line in subprocess.check_output(command).splitlines()]

    def heading(error: dict[str, str]) -> str:
        return error["name"].split(".")[0] if "." in error["name"] else "Others"

    print(INTRODUCTION)
    for title, members in itertools.groupby(
        sorted(errors, key=lambda error: ("." not in error["name"], error["name"])), heading
    ):
        print(f"\n## {title}\n\n| Name | SQLSTATE | Kind | Message | Remedy |\n|---|---|---|---|---|")
        for error in members:
            name = error["name"].split(".")[-1]
            print(
                f"| `{name}` | {error['sqlstate']} | {error['kind']} |"
                f" {cell(error['message'])} | {cell(error['remedy'])} |"
            )


if __name__ == "__main__":
    main()
