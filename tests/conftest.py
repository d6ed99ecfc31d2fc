import pytest

from testbed.postgres import Postgres
from tests.support.engine import Engine
from tests.support.stores import PostgresStore, SqliteStore


@pytest.fixture(autouse=True)
def work(tmp_path, monkeypatch):
    """Every test runs in a folder of its own."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def engine():
    with Engine() as opened:
        yield opened


@pytest.fixture(scope="session")
def postgres_server():
    with Postgres() as server:
        yield server


@pytest.fixture
def postgres(postgres_server):
    with PostgresStore(postgres_server) as store:
        yield store


@pytest.fixture
def sqlite(work):
    with SqliteStore(work / "store.db") as store:
        yield store


@pytest.fixture(params=["postgres", "sqlite"])
def sql_store(request):
    """Each store that is attached as a database."""
    return request.getfixturevalue(request.param)
