"""Runs under each kind of isolation, and the settings that stop one."""

import os
import pty
import shutil
import signal
import socket
import termios
from contextlib import suppress
from pathlib import Path

import pytest
from daemons import free_port
from isolation import CARRIERS, PACKAGES, kinds, prepare
from serving import Live
from wire import read_until
from world import descendants, despite_exits, need, wait_until


def make_image(world, folder="../image"):
    image = world.write(f"{folder}/etc/os-release", "a small image\n").parents[1]
    for name in ("bin", "usr/share", "tmp"):
        (image / name).mkdir(parents=True)
    shutil.copy(PACKAGES / "bin/busybox", image / "bin")
    for name in ("sh", "cat", "nc", "wget", "head", "wc", "sleep", "seq", "mv", "stty"):
        (image / "bin" / name).symlink_to("busybox")
    world.sandbox["rootfs"] = str(image)
    return image


@kinds("namespace", "gvisor", "microvm")
def test_a_run_on_an_image_with_an_overlay_and_a_published_port(world):
    make_image(world)
    port = free_port()
    world.sandbox.update(workspace="overlay", publish=[f"{port}:3000"])
    world.write("edit", "old\n")
    process = world.start(
        """cat /etc/os-release; test -e /usr/bin/env || echo no host; echo > /bin/x || echo fixed
        wget -qO- http://docs.example.test/; echo; echo new > edit; head -c 3000000 | wc -c
        trap 'seq 100000; exit 5' TERM
        nc -ll -p 3000 -e cat edit & wait"""
    )
    process.stdin.write("x" * 3_000_000)
    process.stdin.flush()
    lines = [process.stdout.readline().strip() for _ in range(5)]
    assert lines == ["a small image", "no host", "fixed", "ok", "3000000"]

    def answer():
        with socket.create_connection(("127.0.0.1", port), 20) as client, suppress(ConnectionError):
            return read_until(client, b"\n")

    assert wait_until(answer) == b"new\n"
    process.terminate()
    result = world.finish(process)
    assert (result.returncode, result.stdout.split()) == (5, [str(n + 1) for n in range(100000)])
    assert (world.workspace / "edit").read_text() == "old\n"
    (run,) = world.keymoat("changes", "list").stdout.split()
    assert "-old\n+new\n" in world.keymoat("changes", "diff", run).stdout


@kinds("namespace", "gvisor")
def test_a_run_at_a_terminal(world):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (30, 90))
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    process = world.start("stty size; read a; echo got $a; exec cat", **streams)
    os.close(theirs)
    with open(ours, "r+b", buffering=0) as terminal:
        assert terminal.readline() == b"30 90\r\n"
        terminal.write(b"typed\r")
        assert [terminal.readline() for _ in range(2)] == [b"typed\r\n", b"got typed\r\n"]
        terminal.write(b"\x03")
        assert process.wait(30) == 128 + signal.SIGINT


@kinds("namespace", "gvisor")
def test_keys_and_a_new_size_signal_the_job_in_front(server):
    job = "sh -c \"trap 'echo resized' WINCH; echo ready; while :; do sleep 0.1; done\""
    script = f"set -m; {job}; stty -isig -icanon; echo raw; head -c 1 | od -An -c"
    shell = Live(server).start(script, terminal={"rows": 30, "columns": 90})
    server.api("POST", shell.expect("ready").path, {"terminal": {"rows": 9, "columns": 70}})
    shell.expect("resized").write("\x1c")
    shell.expect("raw").write("\x03")
    assert "003" in shell.finish().stdout


@kinds("namespace", "gvisor")
def test_a_reader_that_leaves_ends_the_writer(world):
    process = world.start("exec yes")
    assert process.stdout.readline() == "y\n"
    process.stdout.close()
    assert process.wait(30) == 128 + signal.SIGPIPE


@pytest.mark.measures_memory
@kinds("namespace-root", "gvisor-root", "microvm-root")
def test_caps_on_processes_and_memory_in_a_workspace_under_usr(world):
    """Containers keep projects in /usr/src, which is also among the folders of the enclosure."""
    world.write(".env", "private")
    world.sandbox["limits"] = {"memory": "128MiB", "processes": 8}
    text = """
        hold() (trap 'kill $all; wait' EXIT; for n; do sleep 600 & all="$all $!"; done)
        hold 1 2 3 4 5 6; echo $?; hold 1 2 3 4 5 6 7; echo $?
        echo new > made; read go
        use() { dd if=/dev/zero of=/dev/null bs=$1 count=1 2>/dev/null; }
        use 16M && echo under; use 400M || exit 137; echo over
    """
    world.write("script", text)
    inside = 'mount --bind . /usr/src && cd /usr/src && exec "$@"'
    run = world.command("sh", "script")
    process = world.spawn([need("unshare"), "-m", "sh", "-c", inside, "sh", *run])
    assert [process.stdout.readline() for _ in range(2)] == ["0\n", "2\n"]
    wait_until((world.workspace / "made").exists)
    if world.kind in CARRIERS:
        (_launcher, _guard, enclosure, *_) = despite_exits(lambda: descendants(process.pid))
        assert Path(f"/proc/{enclosure}/root/usr/src/script").read_text()
        assert Path(f"/proc/{enclosure}/root/usr/src/.env").read_text() == ""
    result = world.finish(process, "\n")
    assert (result.returncode, result.stdout) == (137, "under\n"), result.stderr
    assert "limits.memory" in result.stderr
    assert "out-of-memory" in [record["kind"] for record in world.records("alert")]


@kinds("gvisor", "microvm")
def test_settings_that_a_guest_cannot_honour_stop_the_run(world):
    for monitor in ({"expected_programs": ["sh"]}, {"kill_on": ["forbidden-syscall"]}):
        world.task["monitor"] = monitor
        world.refuses_to_start("cannot be honoured")
    world.task["monitor"] = {"kill_on": ["denied-burst"]}
    world.sandbox["read"] = ["/sys/kernel"]
    world.refuses_to_start("cannot be shared with this isolation")
    if world.kind == "gvisor":
        del world.sandbox["read"]
        assert world.output("echo started") == "started"
    world.task["monitor"] = {"kill_on": ["forbidden-syscall"]}
    world.sandbox.update(read=["/sys/kernel"], isolation="namespace", emulate=False)
    assert world.output("echo started") == "started"


@kinds("gvisor-root", "microvm-root")
def test_a_missing_back_end_stops_the_run(world):
    carrier = need(CARRIERS[world.kind])
    world.mount_over({carrier: "/dev/null"})
    result = world.run("echo started")
    assert (result.returncode, result.stdout) == (125, "")
    assert "install the package" in result.stderr


@kinds("microvm")
def test_a_microvm_needs_its_kernel_and_a_trial_of_kvm(world):
    world.sandbox["emulate"] = False
    world.refuses_to_start("KVM has not been shown to work")
    world.sandbox["emulate"] = True
    world.sandbox["limits"] = {"disk": "1MiB"}
    world.refuses_to_start("limits.disk")
    world.env["KEYMOAT_GUEST"] = str(world.folder / "none")
    world.refuses_to_start("keymoat guest prepare")


def test_prepare_replaces_a_guest_and_nothing_else(world):
    world.env["KEYMOAT_GUEST"] = str(world.folder / "boot")
    assert [prepare(world).returncode for _ in range(2)] == [0, 0]
    other = world.write("../boot/grub.cfg", "kept")
    result = prepare(world)
    assert result.returncode != 0 and "holds more than a guest" in result.stderr
    assert other.read_text() == "kept"


@kinds("microvm")
def test_doctor_lists_the_back_ends(world):
    need("runsc")
    report = world.keymoat("doctor").stdout
    assert "ok       isolation: gvisor\n" in report
    assert "missing  isolation: microvm\n         KVM has not been shown" in report
    assert "ok       isolation: microvm, emulated\n" in report


@kinds("namespace", "namespace-root", "gvisor-root")
def test_paths_are_shared_within_an_images_folders(world):
    image = make_image(world)
    (image / "usr/share/own").write_text("the image's\n")
    world.sandbox["read"] = ["/usr/share/common-licenses"]
    script = "cat /usr/share/own; test -s /usr/share/common-licenses/GPL-3"
    assert world.output(script) == "the image's"


def test_an_image_in_the_workspace_cannot_be_changed_or_replaced(world):
    make_image(world, "image")
    script = "echo > other && mv other moved && ! mv image away && ! echo > image/bin/new"
    assert world.run(script).returncode == 0
    (world.workspace / "link").symlink_to("image")
    world.sandbox["rootfs"] = str(world.workspace / "link")
    world.refuses_to_start("a link that the sandbox could point elsewhere")
    world.sandbox["rootfs"] = str(world.workspace / "image/etc")
    world.refuses_to_start("has no usr or bin")
