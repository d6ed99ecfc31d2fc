import pytest

from testbed.postgres import Postgres
from tests.support.engine import Engine
from tests.support.stores import PostgresStore, SqliteStore

SQL_STORES = ["postgres", "sqlite"]
STORES = [*SQL_STORES]


def pytest_addoption(parser):
    parser.addoption("--seed", type=int, default=1, help="of the tests that draw at random")
    parser.addoption("--cases", type=int, default=400, help="for each differential test and store")


@pytest.fixture
def seed(request):
    print("--seed", request.config.getoption("seed"))
    return request.config.getoption("seed")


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


@pytest.fixture(params=SQL_STORES)
def sql_store(request):
    """Each store that is attached as a database."""
    return request.getfixturevalue(request.param)


@pytest.fixture(params=STORES)
def store(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=[name for name in STORES if name != "sqlite"])
def remote_store(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def report(request, capsys):
    """Shows what a random test covered, with `-v`."""

    def show(figures):
        if request.config.get_verbosity() > 0:
            with capsys.disabled():
                print(f" {figures} ", end="")

    return show
