"""The kernel's surface, and promise 6: a set-up step that fails stops the run."""

import os
import re
import socket

import pytest
from world import need

CALLS = """
    import ctypes, errno, fcntl, termios
    libc = ctypes.CDLL(None, use_errno=True)
    def tried(function, *arguments):
        try:
            failed = function(*arguments) == -1
            return errno.errorcode[ctypes.get_errno()] if failed else 'ok'
        except OSError as error:
            return errno.errorcode[error.errno]
"""


def test_forbidden_calls_fail_and_are_recorded(world):
    code = """
    print(tried(libc.unshare, 0x10000000), tried(libc.mount, b'', b'/tmp', b'tmpfs', 0, 0),
          tried(socket.socket, socket.AF_VSOCK), tried(fcntl.ioctl, 0, termios.TIOCSTI, b'x'),
          tried(libc.syscall, 425, 1, 0), tried(libc.syscall, 467, 0, 0),
          tried(libc.unshare, 0x400), tried(socket.socket, socket.AF_NETLINK, socket.SOCK_RAW))
    """
    assert world.python(CALLS + code).split() == ["EPERM"] * 4 + ["ENOSYS"] * 2 + ["ok"] * 2
    assert [a["syscall"] for a in world.records("alert")] == ["unshare", "mount", "socket", "ioctl"]


def test_a_file_can_be_locked_but_not_leased(world):
    code = """
    file = open('made', 'w')
    print(tried(fcntl.fcntl, file, fcntl.F_SETLEASE, fcntl.F_WRLCK),
          tried(fcntl.lockf, file, fcntl.LOCK_EX), tried(fcntl.flock, file, fcntl.LOCK_EX))
    """
    assert world.python(CALLS + code).split() == ["EINVAL", "ok", "ok"]


def test_the_command_is_never_host_root_and_leaves_root_no_setuid_file(world):
    code = """
    open('plain', 'w').close()
    tried(os.chmod, 'plain', 0o755)
    for mode in 0o4755, 0o2755:
        tried(os.chmod, 'plain', mode)
        tried(os.fchmod, os.open('plain', 0), mode)
        tried(libc.syscall, 452, -100, b'plain', mode, 0)
        tried(os.open, f'opened{mode}', os.O_CREAT, mode)
        tried(os.mknod, f'node{mode}', 0o100000 | mode)
    """
    world.python(CALLS + code)
    mode = (world.workspace / "plain").stat().st_mode
    assert mode & 0o777 == 0o755
    files = [path.stat() for path in world.workspace.iterdir()]
    assert not [file for file in files if file.st_uid == 0 and file.st_mode & 0o6000]
    assert world.output("cat /proc/self/uid_map").split()[1] != "0"


def test_a_minimal_dev_and_proc(world):
    assert world.output("ls /dev").split() == sorted(
        "fd full null ptmx pts random shm stderr stdin stdout tty urandom zero".split()
    )
    assert world.output("cat /proc/kallsyms /proc/cmdline /proc/keys 2>&-; ls /sys") == "devices"


@pytest.mark.parametrize("landlock, expected", [(True, "EACCES"), (False, "ok")])
def test_landlock_holds_where_a_mount_does_not(world, landlock, expected):
    """A descriptor of a host folder, handed in over a socket, stands in for a leaked mount."""
    world.sandbox["landlock"] = landlock
    world.write("../beside/file", "x")
    code = """
    server = socket.socket(socket.AF_UNIX); server.bind('in.sock'); server.listen()
    print(flush=True)
    folder = socket.recv_fds(server.accept()[0], 1, 1)[1][0]
    print(tried(lambda: os.open('file', os.O_RDONLY, dir_fd=folder)))
    """
    process = world.started(world.probe(CALLS + code))
    folder = os.open(world.folder / "beside", os.O_PATH)
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(str(world.workspace / "in.sock"))
        socket.send_fds(client, [b"x"], [folder])
    os.close(folder)
    assert process.stdout.readline().strip() == expected


STEPS = """clone setresuid setresgid setsid sethostname bind listen open_tree mount_setattr fsopen
    fsconfig fsmount move_mount mount mkdirat symlinkat openat2 fchdir pivot_root umount2 keyctl
    capset landlock_create_ruleset landlock_add_rule landlock_restrict_self seccomp memfd_create
    pidfd_open setpgid chdir prctl""".split()


def traced(world, *words):
    return world.execute([need("strace"), "-f", "-o", world.folder / "trace", *words])


@pytest.mark.measures_memory
def test_a_failure_at_any_step_stops_the_run(world):
    def run(*tampering):
        return traced(world, *tampering, *world.command("touch", "started"))

    for call in STEPS:
        result = run(f"--trace={call}", f"--inject={call}:error=EIO")
        assert result.returncode == 125 and re.search("cannot|not available", result.stderr), call
        assert not (world.workspace / "started").exists(), call
    assert run("--trace=none").returncode == 0 and (world.workspace / "started").exists()


@pytest.mark.measures_memory
def test_doctor_without_landlock_blames_nothing_else(world):
    call = "landlock_create_ruleset"
    for tampering in ([], [f"--inject={call}:error=ENOSYS"]):
        result = traced(world, f"--trace={call}", *tampering, world.program, "doctor")
        said = result.stdout
        assert result.returncode == bool(tampering) and "was given" not in said, said
        assert "ok       namespaces" in said and "ok       workspace: overlay" in said
    assert "FAILED   Landlock" in said and "landlock: false" in said and "pass --unconfined" in said


@pytest.mark.measures_memory
def test_doctor_where_user_namespaces_are_off(world):
    script = 'echo 0 > /proc/sys/user/max_user_namespaces && exec "$0" doctor'
    result = world.execute([need("unshare"), "-Ur", "sh", "-c", script, world.program])
    assert result.returncode == 1 and "sysctl user.max_user_namespaces" in result.stdout
