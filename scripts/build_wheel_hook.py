"""Lets pip build the wheel from a checkout or a git URL: it runs `make bundle`, and packs the result."""

import os
import subprocess
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class NativeParts(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # These isolate pip's own Python, and would break the one in the build environment.
        hidden = ("PYTHONPATH", "PYTHONHOME", "PIP_BUILD_TRACKER")
        environment = {name: value for name, value in os.environ.items() if name not in hidden}
        subprocess.run(
            ["make", "build" if version == "editable" else "bundle"], cwd=self.root, env=environment, check=True
        )
        if version != "editable":
            build_data["force_include"]["build/bundle"] = "keyjoin/_native"
        build_data["tag"] = "py3-none-linux_x86_64"
        build_data["pure_python"] = False
