"""Brings the programs of tests/clients into a world."""

import atexit
import contextlib
import functools
import importlib.util
import secrets
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from world import NO_PROXY_VARIABLES, REPOSITORY, need

CLIENTS = REPOSITORY / "tests/clients"

# A client finds the gateway through the proxy variables, or else through DNS.
both_ways = pytest.mark.parametrize("way", ["", NO_PROXY_VARIABLES], ids=["proxied", "captured"])


def need_module(name):
    if not importlib.util.find_spec(name):
        pytest.skip(f"the Python module {name} is not installed")


def bring(world, name):
    """Copies a client into the workspace."""
    shutil.copy(CLIENTS / name, world.workspace)
    return name


def use_preset(world, name, origin, *hosts):
    """Allows only this preset, and points its hosts at the local origin."""
    world.task |= {"credentials": [], "allow": [{"preset": name}]}
    for host in hosts:
        world.connect(f"{host}:443", origin.port)


def bind_preset(world, name, prefix):
    """Binds a made-up key of the preset's shape."""
    world.key = world.env["REAL_API_KEY"] = prefix + secrets.token_hex(18)
    world.policy["credentials"] = {name: {"from": "env:REAL_API_KEY"}}
    world.task["credentials"] = [name]


def use_npm(world):
    """Makes the workspace an npm project that ignores the host's settings, such as a mirror."""
    world.write("package.json", '{"name": "mine", "version": "1.0.0"}')
    world.sandbox["env"] = {
        "npm_config_globalconfig": "/dev/null",
        "npm_config_update_notifier": "false",
    }


@functools.cache
def reachable(installed):
    """A folder that scripts/test installs, or a copy of it if not every user can reach it."""
    if not installed.exists():
        pytest.skip(f"{installed} is not installed; run scripts/test")
    installed = installed.resolve()
    if all(folder.stat().st_mode & 0o005 == 0o005 for folder in (installed, *installed.parents)):
        return installed
    folder = Path(tempfile.mkdtemp(prefix="keymoat-clients-"))
    atexit.register(shutil.rmtree, folder)
    shutil.copytree(installed, folder / installed.name, symlinks=True)
    subprocess.run(["chmod", "-R", "a+rX", folder], check=True)
    return folder / installed.name


def use_recent_clients(world):
    """Puts the Node, npm, uv and gh of scripts/fetch-servers first on the world's PATH."""
    world.env["PATH"] = f"{reachable(REPOSITORY / 'build/clients')}/bin:{world.env['PATH']}"


def use_reftables(world):
    """Puts a recent git first on the world's PATH, whose new repositories have that format."""
    prefix = reachable(REPOSITORY / "build/git")
    world.env["PATH"] = f"{prefix}/bin:{world.env['PATH']}"
    world.env["GIT_DEFAULT_REF_FORMAT"] = "reftable"


def node_modules():
    need("node")
    return reachable(CLIENTS / "node_modules")


@contextlib.contextmanager
def peer(world, authority, name):
    """Serves api.example.test with a program of peers/. Yields a reader of its next line."""
    command = [sys.executable, "-B", CLIENTS / "peers" / name, authority.issue()]
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen(command, env={}, text=True, **pipes) as server:
        try:
            world.connect("api.example.test:443", int(server.stdout.readline()))
            yield lambda: server.stdout.readline().strip()
        finally:
            server.kill()
