"""Fixtures for tests that run the built program against real clients and servers."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest
from pki import Authority
from reviewing import Desk
from servers import Origin
from world import REPOSITORY, World

NOBODY = 65534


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


@pytest.fixture(params=["root", "unprivileged"] if os.geteuid() == 0 else ["self"])
def world(request, program, authority, origin, plain_origin):
    uid = NOBODY if request.param == "unprivileged" else None
    with World(program, uid, authority, origin, plain_origin) as made:
        yield made


@pytest.fixture
def desk(program, tmp_path):
    return Desk(program, tmp_path)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"a skipped test is a failure in CI: {report.longrepr}"
