"""MinIO, for S3."""

import urllib.request
from collections.abc import Sequence
from pathlib import Path

from testbed.server import HOST, Server, server_program

KEY_ID = "tests"
SECRET = "s3cret-MinIO-pw"


class Minio(Server):
    def __init__(self) -> None:
        super().__init__()
        self.endpoint = f"{HOST}:{self.port}"
        settings = {"ROOT_USER": KEY_ID, "ROOT_PASSWORD": SECRET, "BROWSER": "off", "UPDATE": "off"}
        self.process_options["env"] = {f"MINIO_{name}": value for name, value in settings.items()}
        self.process_options["env"]["HOME"] = str(self.folder)

    def prepare(self) -> None:
        (self.folder / "data").mkdir()

    def command(self) -> Sequence[str | Path]:
        return [server_program("minio"), "server", "--quiet", "--address", self.endpoint, self.folder / "data"]

    def is_ready(self) -> bool:
        try:
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            direct.open(f"http://{self.endpoint}/minio/health/cluster").close()
        except OSError:
            return False
        return True
