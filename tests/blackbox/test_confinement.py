"""The proxy's process confines itself, and its broker does only what the policy names."""

import os
import select
import signal
import subprocess
from pathlib import Path

import pytest
from serving import Server, both_users, one_world
from world import API, BEARER, descendants, need, wait_until

world = pytest.fixture(one_world)


def filtered_threads(pid):
    """For each thread, whether it has one seccomp filter more than this process."""

    def filters(folder):
        return int((folder / "status").read_text().split("Seccomp_filters:")[1].split()[0])

    ours = filters(Path("/proc/self"))
    return {filters(thread) == ours + 1 for thread in Path(f"/proc/{pid}/task").iterdir()}


def broker_of(pid):
    named = {Path(f"/proc/{child}/comm").read_text(): child for child in descendants(pid)}
    return named["keymoat-broker\n"]


def started(world, flags=()):
    process = world.start("echo up; read line", flags)
    assert process.stdout.readline() == "up\n"
    return process


@both_users
def test_every_thread_of_a_run_is_confined_before_the_command_starts(world):
    process = started(world)
    assert filtered_threads(process.pid) == {True}
    assert world.finish(process, "\n").stderr == ""
    assert not world.records("unconfined")


def test_a_run_that_is_not_confined_says_so_and_records_it(world):
    process = started(world, ["--unconfined"])
    assert filtered_threads(process.pid) == {False}
    assert "not fully confined" in world.finish(process, "\n").stderr
    assert "--unconfined" in world.records("unconfined")[0]["message"]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can trace the proxy")
@pytest.mark.parametrize("flags, opened", [((), False), (("--unconfined",), True)])
def test_code_that_runs_in_the_server_cannot_open_another_file(world, flags, opened):
    private = world.write("../home/diary", "private")
    with Server(world, *flags) as server:
        made = world.home / "made"
        calls = [f'(int)open("{private}", 0) >= 0', f'(int)creat("{made}", 0600) >= 0']
        command = [need("gdb"), "-nx", "-batch", "-readnever", "-p", str(server.process.pid)]
        command += [f"--eval-command=print {call}" for call in calls]
        shown = subprocess.run(command, env=world.env, capture_output=True, text=True, timeout=120)
        assert f"$1 = {opened:d}\n$2 = {opened:d}" in shown.stdout, shown.stdout + shown.stderr
        assert made.exists() == opened


@both_users
def test_a_reload_can_name_new_key_files_commands_and_roots(world, origin):
    world.upstream["ca_files"] = []
    with Server(world, "--threads", "2") as server:
        sandbox = server.create()
        assert filtered_threads(server.process.pid) == {True}
        world.write("../home/ca.pem", (world.folder / "ca.pem").read_text())
        world.upstream["ca_files"] = ["home/ca.pem"]
        key = world.write("../home/key", "sk-from-a-new-file")
        for source, sent in [
            (f"file:{key}", "sk-from-a-new-file"),
            ("command:echo sk-from-a-command", "sk-from-a-command"),
        ]:
            world.credential["from"] = source
            server.reload()
            server.execute(sandbox, f"curl -sS {BEARER} {API}/")
            assert origin.requests[-1].headers["Authorization"] == f"Bearer {sent}"


def test_with_no_sandboxes_grants_work_and_the_sandbox_api_is_refused(world):
    world.sandbox["warm"] = 1
    with Server(world, "--no-sandboxes") as server:
        server.reload()
        assert server.grant().verdict() == "200"
        refused = server.call("POST", "/v1/sandboxes", {})
        assert refused.status == 403 and "--no-sandboxes" in refused.json["error"]["message"]
        assert descendants(server.process.pid) == [broker_of(server.process.pid)]
    assert not server.control.exists()


def test_a_server_whose_broker_has_died_is_unhealthy_and_keeps_its_policy(world):
    with Server(world) as server:
        grant = server.grant()
        assert grant.verdict() == "200" and server.call("GET", "/healthz").status == 200
        os.kill(broker_of(server.process.pid), signal.SIGKILL)
        wait_until(lambda: server.call("GET", "/healthz").body == b"the broker has gone\n")
        assert server.call("POST", "/v1/reload").status == 422
        assert grant.verdict() == "200"


def test_the_broker_ends_with_a_run_that_is_killed(world):
    process = started(world)
    broker = os.pidfd_open(broker_of(process.pid))
    process.kill()
    assert select.select([broker], [], [], 20)[0]
    os.close(broker)
