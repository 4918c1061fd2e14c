"""The sandbox as a place to run a command: files, environment, streams, signals and status."""

import os
import signal
import socket
from pathlib import Path

import pytest
from world import descendants, despite_exits, is_running, wait_until


@pytest.mark.parametrize(
    "words, status",
    [
        (["true"], 0),
        (["sh", "-c", "exit 7"], 7),
        (["sh", "-c", "kill -SEGV $$"], 139),
        (["no-such-program"], 127),
        (["./wire.py"], 126),
    ],
)
def test_exit_status(world, words, status):
    assert world.execute(world.command(*words)).returncode == status
    assert world.records("exit")[0]["status"] == status


def test_arguments_arrive_untouched(world):
    words = ["", "--", "[a,b]", "++", "--help", "a b\n", "\udcff"]
    result = world.execute(world.command("printf", "<%s>", *words))
    assert result.stdout == "<><--><[a,b]><++><--help><a b\n><\ufffd>"


@pytest.mark.parametrize("name", ["INT", "TERM", "HUP", "USR1"])
def test_signals_pass_through(world, name):
    process = world.started(f"trap 'exit 42' {name}; echo ready; while :; do sleep 0.05; done")
    process.send_signal(getattr(signal, "SIG" + name))
    assert world.finish(process).returncode == 42


def test_streams_through_pipes_files_and_sockets(world):
    script = "cat /dev/stdin > /dev/stdout; echo err > /dev/stderr"
    result = world.run(script, input="in\n")
    assert (result.stdout, result.stderr) == ("in\n", "err\n")
    source, sink = world.write("../in", "in\n" * 100_000), world.folder / "out"
    with source.open() as stdin, sink.open("w") as stdout:
        world.run(
            script + "; (echo x > /proc/self/fd/0) 2>&-", stdin=stdin, stdout=stdout, stderr=stdout
        )
    assert sink.read_text() == source.read_text() + "err\n"
    ours, theirs = socket.socketpair()
    with ours, theirs:
        world.run("readlink /proc/self/fd/1", stdout=theirs)
        assert ours.recv(100).startswith(b"pipe:")


def test_only_the_workspace_keeps_writes(world):
    (world.home / "private").write_text("x")
    (world.folder / "beside").write_text("x")
    script = f"""
        echo kept > made; echo x > ~/scratch; echo x > /tmp/{world.folder.name}.x
        for path in /x /usr/x /etc/x /dev/x; do touch $path 2>&- && echo wrote $path; done
        for path in ~/private ../beside /root /var/lib /etc/shadow; do
          test -r $path && echo read $path
        done; ls -A /run
    """
    assert world.output(script) == "keymoat"
    made = world.workspace / "made"
    assert (made.read_text(), made.stat().st_uid) == ("kept\n", world.workspace.stat().st_uid)
    assert not (world.home / "scratch").exists()
    assert not Path(f"/tmp/{world.folder.name}.x").exists()
    assert sorted(os.listdir(world.workspace)) == ["made", "wire.py"]


def test_read_shows_a_path_read_only(world):
    world.write(world.home / "models/a", "weights")
    script = "cat ~/models/a; touch ~/models/b || echo ' refused'"
    assert world.output(script, flags=["--read", "~/models"]) == "weights refused"
    world.refuses_to_start("No such file", flags=["--read", "missing"])


def test_the_environment_is_built_from_a_list(world):
    world.env |= {"UNLISTED": "1", "BY_FLAG": "2", "BY_POLICY": "3", "LANG": "C.UTF-8"}
    world.sandbox.update(env={"CI": "true"}, pass_env=["BY_POLICY"])
    seen = world.output("env", flags=["--env", "BY_FLAG", "--env", "SET=a=b"]).splitlines()
    assert {"BY_FLAG=2", "BY_POLICY=3", "CI=true", "SET=a=b", "LANG=C.UTF-8"} <= set(seen)
    assert not [line for line in seen if line.startswith(("UNLISTED", "REAL_API_KEY"))]


def test_own_namespaces_no_privileges_and_no_descriptors(world):
    kinds = ["user", "mnt", "pid", "net", "ipc", "uts"]
    inside = world.output("cd /proc/self/ns; readlink " + " ".join(kinds)).split()
    assert len(inside) == 6 and not {os.readlink(f"/proc/self/ns/{k}") for k in kinds} & {*inside}
    for pid in ("self", "1"):
        status = world.output(f"grep -E '^(Cap|NoNewPrivs)' /proc/{pid}/status").split()[1::2]
        assert list(map(int, status)) == [0, 0, 0, 0, 0, 1]
    with open(__file__) as leaked:
        assert world.output("ls /proc/$$/fd", pass_fds=[leaked.fileno()]).split() == ["0", "1", "2"]
    masks = world.output("exec grep -E '^Sig(Blk|Ign)' /proc/self/status").split()[1::2]
    assert [int(mask, 16) & 0x7FFFFFFF for mask in masks] == [0, 0]


def test_pid_1_reaps_orphans_and_cannot_be_killed(world):
    script = """
        orphan=$(sleep 0.1 & echo $!); kill -9 1; kill -TERM 1
        timeout 20 sh -c "while test -e /proc/$orphan; do sleep 0.02; done" && echo $$
    """
    assert world.output(script) == "2"


@pytest.mark.parametrize("ending", ["exit", "kill"])
def test_nothing_outlives_keymoat(world, ending):
    process = world.started("setsid sleep 60 & echo ready; read line")
    family = despite_exits(lambda: descendants(process.pid))
    assert len(family) >= 4
    process.kill() if ending == "kill" else process.stdin.close()
    wait_until(lambda: not any(map(is_running, family)))


@pytest.mark.parametrize(
    "place, cause", [("~", "home folder"), ("/", "sockets"), ("/tmp", "sockets")]
)
def test_workspaces_that_are_too_wide(world, place, cause):
    world.refuses_to_start(cause, flags=["--workspace", place])


@pytest.mark.parametrize("flag", ["--read", "--write"])
def test_shared_folders_that_are_too_wide(world, flag):
    for place, cause in [(world.home, "home folder"), ("/", "sockets"), ("/proc/1", "processes")]:
        world.refuses_to_start(cause, flags=[flag, place])
    file = world.write(world.home / "notes/file", "text")
    assert world.output(f"cat {file}", flags=[flag, file.parent]) == "text"


def test_a_home_inside_the_workspace_is_masked(world):
    (world.home / "private").write_text("x")
    seen = world.output("ls -A ~; ls work", flags=["--workspace", ".."], cwd=world.home)
    assert seen == ".pki\nwire.py"
