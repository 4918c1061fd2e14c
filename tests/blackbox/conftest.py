"""Fixtures for tests that run the built program against real clients and servers."""

import os
import shutil
import signal
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
from clients import node_modules
from gate_users import Agent
from h2_origin import H2Origin
from isolation import both_users, one_world, world_cases
from judges import Webhook
from packaged import install_npm_package, install_python_package
from pki import Authority
from reviewing import Cli
from servers import Origin
from serving import Server
from world import REPOSITORY

# A shell's background job and nohup start with these ignored, and every child would inherit that.
for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, signal.SIG_DFL)

# keymoat does some things otherwise as root: it maps the owners of mounts, gives files and pipes
# away, and guards the workspace with no user namespace. These files bear on that throughout; in
# others, single tests have the mark.
FOR_BOTH_USERS = """git_differential home kernel key_copies lost_work overlay sandbox scopes secrecy
    terminal triggers ways_out""".split()
# For the tests that run under TSan, which CI has about two minutes for.
FOR_TSAN = "rotation sandbox_life serve_operation serve_secrecy".split()
# For those that run under ASan: keymoat parses what a sandbox, a client or an origin has sent.
FOR_ASAN = """abuse_clients abuse_peers echoes hints http1 http2 leaks live_rules machine mcp
    other_traffic packages provider_gates provider_tools repeats sandbox_routes scrub sigv4 slots
    swap token_quarantine triggers""".split()
FILE_MARKS = [(f"test_{name}.py", both_users) for name in FOR_BOTH_USERS]
FILE_MARKS += [(f"test_{name}.py", pytest.mark.threads_meet) for name in FOR_TSAN]
FILE_MARKS += [(f"test_{name}.py", pytest.mark.hostile_input) for name in FOR_ASAN]

world = pytest.fixture(one_world)
installed_packages = pytest.fixture(node_modules, scope="session")
npm_project = pytest.fixture(install_npm_package, scope="session")
python_project = pytest.fixture(install_python_package, scope="session")


@pytest.fixture(scope="session")
def program():
    """A copy of the program that every user can reach."""
    folder = Path(tempfile.mkdtemp(prefix="keymoat-bin-"))
    folder.chmod(0o755)
    shutil.copy(os.environ.get("KEYMOAT_BINARY", REPOSITORY / "build/keymoat"), folder / "keymoat")
    yield folder / "keymoat"
    shutil.rmtree(folder)


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("pki"))


@pytest.fixture
def origin(authority):
    with Origin(authority.server_context()) as server:
        yield server


@pytest.fixture
def plain_origin():
    with Origin(None) as server:
        yield server


@pytest.fixture
def packages(world, installed_packages):
    """The folder of npm packages, which scripts in the workspace can then import from."""
    world.sandbox["read"] = [str(installed_packages)]
    (world.workspace / "node_modules").symlink_to(installed_packages)
    return installed_packages


@pytest.fixture
def serve(world):
    """Starts a server under the world's policy as it is by then. It must stop cleanly."""
    with ExitStack() as servers:
        yield lambda *flags: servers.enter_context(Server(world, *flags))


@pytest.fixture
def server(serve):
    return serve()


@pytest.fixture
def grant(server):
    return server.grant()


@pytest.fixture
def h2_origin(world, authority):
    return world.serve("api.example.test:443", H2Origin(authority.server_context()))


@pytest.fixture
def judge(request, world):
    with getattr(request, "param", Webhook)() as made:
        made.settings = made.install(world)
        yield made


@pytest.fixture
def sandbox(server):
    return server.create()


@pytest.fixture
def agent(world, origin):
    """Its server must stop cleanly."""
    made = Agent(world, origin)
    yield made
    assert not made.server or made.server.stop() == 0


@pytest.fixture
def cli(program, tmp_path):
    return Cli(program, tmp_path)


def pytest_configure(config):
    assert set(dict(FILE_MARKS)) <= set(os.listdir(Path(__file__).parent))


def pytest_collectstart(collector):
    for name, mark in FILE_MARKS:
        if name == collector.path.name:
            collector.add_marker(mark)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for before, item, after in zip(items, items[1:], items[2:]):
        if before.function is item.function is after.function:
            item.add_marker("middle_case")


def pytest_generate_tests(metafunc):
    mark = metafunc.definition.get_closest_marker("kinds")
    if mark and "world" in metafunc.fixturenames:
        metafunc.parametrize("world", world_cases(mark.args), indirect=True)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"a skipped test is a failure in CI: {report.longrepr}"
