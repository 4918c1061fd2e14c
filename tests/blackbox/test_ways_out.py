"""The host's named pipes and sockets, and the folders that could hold one unseen."""

import os
import select
import socket
import time

import pytest
from repositories import on_host
from test_isolation import make_image
from test_scopes import COMMIT
from world import IS_ROOT

STRANGER = 1234
needs_other_owners = pytest.mark.skipif(not IS_ROOT, reason="needs root")


def host_pipe(world, path):
    """Makes a named pipe that anyone may write to, and gives the host's end."""
    path.parent.mkdir(parents=True, exist_ok=True)
    os.mkfifo(path)
    path.chmod(0o666)
    end = os.open(path, os.O_RDWR | os.O_NONBLOCK)
    return world.servers.enter_context(open(end, "rb", buffering=0))


def host_socket(world, path):
    server = world.servers.enter_context(socket.socket(socket.AF_UNIX))
    server.bind(str(path))
    server.listen()
    path.chmod(0o666)


def serve_socket_beside_keymoat(world, path):
    """At a path as keymoat sees it, after a later `mount_over`."""
    server = "import os, socket, sys; s = socket.socket(socket.AF_UNIX); s.bind(sys.argv[1]); "
    server += "s.listen(); os.chmod(sys.argv[1], 0o666); "
    server += "os.spawnv(os.P_WAIT, sys.argv[2], sys.argv[2:])"
    world.run_through(f'exec python3 -c "{server}" {path}')


def connect(path):
    return f"python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect(\"{path}\")'"


def toolchain(world):
    """One that is large enough to get an index. Gives its innermost folder."""
    world.write_program(".pyenv/shims/tool", "#!/bin/sh\n")
    world.env["PATH"] += f":{world.home}/.pyenv/shims"
    for number in range(40):
        file = world.write(world.home / f".pyenv/versions/3/{number}/file", "text")
    return file.parent


def make_indexes(world):
    """Only a tree that has not just changed gets one."""
    world.output("true")
    time.sleep(0.05)
    world.output("true")
    return list(world.home.glob(".local/state/keymoat/listings/*"))


@pytest.mark.parametrize("landlock", [True, False])
@pytest.mark.parametrize("kind", ["SOCK_STREAM", "SOCK_DGRAM"])
def test_a_hosts_socket_in_the_workspace_is_out_of_reach(world, landlock, kind):
    world.sandbox["landlock"] = landlock
    (world.workspace / "tmp").mkdir(mode=0o777)
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(world.workspace / "own.sock"))
    with socket.socket(socket.AF_UNIX, getattr(socket, kind)) as server:
        server.bind(str(world.workspace / "tmp/host.sock"))
        if kind == "SOCK_STREAM":
            server.listen()
        code = f"""
            os.unlink('own.sock')
            own = socket.socket(socket.AF_UNIX, socket.{kind}); own.bind('own.sock')
            if own.type == socket.SOCK_STREAM: own.listen()
            for name in 'own.sock', 'tmp/host.sock':
                print(socket.socket(socket.AF_UNIX, own.type).connect_ex(name) == 0)
        """
        assert world.python(code).split() == ["True", "False"]
        assert not select.select([server], [], [], 0)[0]
        if not landlock:
            world.sandbox["write"] = [str(world.workspace / "tmp/host.sock")]
            assert world.python(code).split() == ["True", "True"]


@pytest.mark.parametrize("mode", ["write", "read"])
def test_a_hosts_named_pipe_in_the_workspace_is_out_of_reach(world, mode):
    world.sandbox["workspace"] = mode
    (world.workspace / "supervise").mkdir()
    pipe = world.workspace / "supervise/control"
    os.mkfifo(pipe)
    pipe.chmod(0o666)
    own = "mkfifo /tmp/own; echo own > /tmp/own & cat /tmp/own"
    script = f"{own}; echo order > supervise/control && echo sent; mv supervise x; true"
    with open(os.open(pipe, os.O_RDWR | os.O_NONBLOCK), "rb", buffering=0) as host:
        assert world.output(script).split() == ["own"]
        assert host.read() is None and pipe.is_fifo()
        world.sandbox["write"] = [str(pipe)]
        assert world.output(script).split() == ["own", "sent"]
        assert host.read() == b"order\n"


@pytest.mark.parametrize("mode", ["write", "read"])
def test_a_hosts_pipe_and_socket_in_a_shared_folder_are_out_of_reach(world, mode):
    folder = world.write("../shared/deep/file", "text").parent
    os.mkfifo(folder / "pipe")
    (folder / "pipe").chmod(0o666)
    world.sandbox.update({mode: [str(folder.parent)], "landlock": False})
    attempts = [f"test -p {folder}/pipe", f"test -S {folder}/socket", f"test -s {folder}/file"]
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(folder / "socket"))
        server.listen()
        assert world.what_works(attempts) == attempts[2:]
        world.sandbox[mode] += [str(folder / "pipe"), str(folder / "socket")]
        assert world.what_works(attempts) == attempts


def test_a_pipe_that_the_sandbox_cannot_reach_does_not_stop_it(world):
    closed = world.write("../shared/closed/file", "text").parent
    world.write("../shared/open", "text")
    os.mkfifo(closed / "pipe")
    if os.geteuid() == 0:
        os.chown(closed, 1234, 1234)
    closed.chmod(0o744)
    world.sandbox["read"] = [str(closed.parent)]
    attempts = [f"test -p {closed}/pipe", f"test -s {closed.parent}/open"]
    assert world.what_works(attempts) == attempts[1:]


@pytest.mark.parametrize("mode", ["write", "read"])
def test_pipes_that_come_and_go_stop_no_start(world, mode):
    folder = world.write("../shared/file", "text").parent
    world.sandbox[mode] = [str(folder)]
    churn = "for n in $(seq 3000); do mkdir $n; mkfifo $n/pipe; sleep 0.003; rm -r $n; done"
    world.spawn(["sh", "-c", churn], cwd=folder)
    for _ in range(15):
        result = world.run(f"cat {folder}/file")
        assert (result.stdout, result.stderr) == ("text", "")


def test_a_pipe_in_a_linked_worktrees_git_folder_is_hidden(world):
    on_host(world, f"git init -q main; cd main; {COMMIT} --allow-empty -m a")
    on_host(world, "cd main; git worktree add -q ../linked")
    on_host(world, "cd main/.git; mkfifo -m 666 pipe; touch file")
    git = world.workspace / "main/.git"
    script = f"test -p {git}/pipe || echo hidden; echo a > {git}/file && echo written"
    assert world.output(script, cwd=world.workspace / "linked").split() == ["hidden", "written"]


@pytest.mark.parametrize("landlock", [True, False])
def test_a_hosts_pipe_and_socket_in_a_kept_home_are_out_of_reach(world, landlock):
    world.sandbox.update(home="kept", landlock=landlock)
    world.task["credentials"], world.policy["credentials"] = [], {}
    host = host_pipe(world, world.folder / "kept/.tool/pipe")
    host_socket(world, world.folder / "kept/.tool/socket")
    attempts = [connect(f"{world.home}/.tool/socket"), "echo order 1<> ~/.tool/pipe"]
    assert world.what_works(attempts) == attempts[1:]
    assert host.read() is None


def test_a_pipe_that_a_run_left_in_its_kept_home_works_in_the_next(world):
    world.sandbox["home"] = "kept"
    script = "cd; test -p pipe || mkfifo pipe; echo through > pipe & cat pipe"
    first, second = world.run(script), world.run(script)
    assert first.stdout == second.stdout == "through\n"
    assert first.stderr == "" and f"on the host: {world.folder}/kept/pipe" in second.stderr


def test_a_pipe_that_a_run_left_in_an_agents_home_can_be_made_anew(world):
    world.write_program("bin/claude", "#!/bin/sh\ncd && rm -f pipe && mkfifo pipe && echo made\n")
    world.env |= {"PATH": f"{world.home}/bin:/usr/bin:/bin", "ANTHROPIC_API_KEY": world.key}
    world.policy = None
    for _ in range(2):
        result = world.keymoat("agent", "claude")
        assert result.stdout == "made\n", result.stderr
    assert len(list(world.home.glob(".local/state/keymoat/homes/*/home/pipe"))) == 1


@pytest.mark.parametrize("landlock", [True, False])
def test_a_hosts_pipe_and_socket_in_a_toolchain_are_out_of_reach(world, landlock):
    world.sandbox["landlock"] = landlock
    folder = toolchain(world)
    host = host_pipe(world, folder / "pipe")
    host_socket(world, folder / "socket")
    assert make_indexes(world)
    attempts = [f"echo order > {folder}/pipe", connect(folder / "socket"), f"cat {folder}/file"]
    assert world.what_works(attempts) == attempts[2:]
    assert host.read() is None


def test_a_pipe_that_a_link_among_your_programs_leads_to_is_out_of_reach(world):
    host = host_pipe(world, world.home / "control")
    world.write_program("tool", "#!/bin/sh\n")
    (world.home / "bin").mkdir()
    for name in ("control", "tool"):
        (world.home / "bin" / name).symlink_to(world.home / name)
    (world.home / ".nvmrc").symlink_to("control")
    world.env["PATH"] += f":{world.home}/bin"
    attempts = ["echo order > ~/bin/control", "echo order > ~/.nvmrc", "tool"]
    assert world.what_works(attempts) == attempts[2:]
    assert host.read() is None


@pytest.mark.parametrize("place", ["pipe", "new/pipe", "../../pipe"])
def test_an_index_is_used_until_its_tree_changes(world, place):
    folder = toolchain(world)
    (index,) = make_indexes(world)
    written = index.stat().st_ino
    assert world.output(f"cat {folder}/file") == "text" and index.stat().st_ino == written
    times = folder.stat()
    host = host_pipe(world, folder / place)
    os.utime(folder, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert world.what_works([f"echo order > {folder}/{place}"]) == [] and host.read() is None


def test_an_index_that_is_damaged_or_cannot_be_written_hides_no_less(world):
    folder = toolchain(world)
    host_pipe(world, folder / "pipe")
    (index,) = make_indexes(world)
    whole = index.read_bytes()
    attempts = [f"test -p {folder}/pipe", f"cat {folder}/file"]
    for text in (b"", b"\0", whole[:-1], whole[: whole.index(b"3/39/pipe")]):
        index.write_bytes(text)
        assert world.what_works(attempts) == attempts[1:]
    index.unlink()
    index.parent.rmdir()
    index.parent.write_text("in the way")
    assert world.what_works(attempts) == attempts[1:]


def test_an_old_index_is_deleted(world):
    toolchain(world)
    listings = world.home / ".local/state/keymoat/listings"
    names = ["1.keymoat-index", "notes.txt", "2.keymoat-index"]
    files = [world.write(listings / name, "") for name in names]
    for old in files[:2]:
        os.utime(old, (0, 0))
    make_indexes(world)
    assert [file.exists() for file in files] == [False, True, True]


@pytest.mark.parametrize("landlock", [True, False])
@pytest.mark.parametrize("place", ["work", "shared", "home/.pyenv/versions"])
def test_a_pipe_or_socket_that_is_mounted_on_a_file_is_out_of_reach(world, landlock, place):
    toolchain(world)
    world.write("../shared/file", "")
    world.sandbox.update(landlock=landlock, read=["shared"])
    host = host_pipe(world, world.folder / "pipe")
    host_socket(world, world.folder / "socket")
    world.write("../file", "text")
    names = ["pipe", "socket", "file"]
    pipe, server, file = (world.write(f"../{place}/{name}", "") for name in names)
    world.mount_over({path: world.folder / path.name for path in (pipe, server, file)})
    attempts = [f"echo order > {pipe}", connect(server), f"grep text {file}"]
    assert world.what_works(attempts) == attempts[2:] and host.read() is None


@pytest.mark.parametrize("workspace", ["/opt", "/usr/src"])
def test_a_pipe_in_an_image_is_out_of_reach(world, workspace):
    image = make_image(world)
    world.sandbox["landlock"] = False
    host = host_pipe(world, image / "usr/local/pipe")
    world.write(image / "usr/local/file", "text")
    world.mount_over({workspace: world.workspace})
    attempts = ["echo order > /usr/local/pipe", "cat /usr/local/file"]
    assert world.what_works(attempts, flags=["--workspace", workspace]) == attempts[1:]
    assert host.read() is None


def test_a_pipe_among_gits_objects_is_out_of_reach(world):
    on_host(world, f"git init -q; {COMMIT} --allow-empty -m a")
    host = host_pipe(world, world.workspace / ".git/objects/ab/pipe")
    attempts = ["echo order > .git/objects/ab/pipe", f"{COMMIT} --allow-empty -m b"]
    assert world.what_works(attempts) == attempts[1:] and host.read() is None


def test_a_socket_that_the_host_serves_in_usr_is_out_of_reach(world):
    world.sandbox["landlock"] = False
    folder = world.write("../system/file", "text").parent
    serve_socket_beside_keymoat(world, "/usr/src/socket")
    world.mount_over({"/usr/src": folder})
    attempts = [connect("/usr/src/socket"), "cat /usr/src/file"]
    assert world.what_works(attempts) == attempts[1:] and (folder / "socket").is_socket()


@pytest.mark.parametrize("landlock", [True, False])
@pytest.mark.parametrize("system_folder", ["/opt", "/usr/local"])
def test_a_hosts_pipe_and_socket_in_a_system_folder_are_out_of_reach(
    world, landlock, system_folder
):
    world.sandbox["landlock"] = landlock
    folder = world.write("../system/app/file", "text").parent
    host = host_pipe(world, folder / "pipe")
    host_socket(world, folder / "socket")
    world.mount_over({system_folder: folder.parent})
    app = f"{system_folder}/app"
    attempts = [f"echo order > {app}/pipe", connect(f"{app}/socket"), f"cat {app}/file"]
    assert world.what_works(attempts) == attempts[2:]
    assert host.read() is None


def make_unlistable(folder):
    os.chown(folder, STRANGER, STRANGER)
    folder.chmod(0o711)


@needs_other_owners
@pytest.mark.kinds("namespace", "gvisor")
@pytest.mark.parametrize("place", ["work", "shared"])
def test_a_folder_that_cannot_be_listed_is_closed_and_git_loses_none_of_it(world, place):
    folder = world.write(world.folder / place / "app/file", "text").parent
    world.sandbox["write"] = [] if place == "work" else [place]
    on_host(world, f"cd {folder.parent}; git init -q; echo a > top; git add -A; {COMMIT} -m a")
    world.write(folder / ".env", "TOKEN=private-value-of-mine\n")
    world.write(folder / "file", "private")
    host = host_pipe(world, folder / "pipe")
    make_unlistable(folder)
    world.sandbox["hide"] = [str(world.write(folder / "a.pem", "private"))]
    attempts = [f"grep private {folder}/.env", f"grep private {folder}/file"]
    assert world.what_works([*attempts, f"echo order > {folder}/pipe"]) == []
    assert host.read() is None
    edit = f"cd {folder.parent}; echo b > top; git add -A; {COMMIT} -m b ."
    result = world.run(f"{edit}; git show --name-status --format=; cat app/file")
    assert result.stdout.split() == ["M", "top", "text"] and result.stderr.count("are closed") == 1
    world.sandbox["read"] = [str(folder)]
    assert world.what_works([*attempts, f"grep private {folder}/a.pem"]) == attempts


@needs_other_owners
@pytest.mark.kinds("namespace")
@pytest.mark.parametrize("place", ["work", "shared"])
def test_a_closed_folder_that_the_host_replaces_is_closed_again(world, place):
    folder = world.write(world.folder / place / "app/file", "text").parent
    world.sandbox["write"] = [] if place == "work" else [place]
    on_host(world, f"cd {folder.parent}; git init -q; echo a > top; git add -A; {COMMIT} -m a")
    replacement = world.write("../new/file", "private").parent
    for one in folder, replacement:
        make_unlistable(one)
    covered = "for n in $(seq 400); do grep -q private app/file || break; sleep 0.05; done"
    edit = f"echo b > top; {COMMIT} -am b; git show --name-status --format=; cat app/file"
    process = world.started(f"cd {folder.parent}; echo ready; read go; {covered}; {edit}")
    folder.rename(world.folder / "old")
    replacement.rename(folder)
    assert world.finish(process, "go\n").stdout.split() == ["M", "top", "text"]


@needs_other_owners
@pytest.mark.kinds("namespace")
@pytest.mark.parametrize("place", ["work", "shared"])
def test_a_folder_that_would_look_empty_to_git_stops_the_run(world, place):
    inner = world.write(world.folder / place / "users/me/file", "text").parent
    make_unlistable(inner.parent)
    world.sandbox["write"] = [place, str(inner)]
    world.refuses_to_start(f"cannot search {inner.parent} ")
    world.sandbox["read"] = [str(inner.parent)]
    assert world.output(f"cat {inner}/file") == "text"


@needs_other_owners
def test_a_system_folder_that_cannot_be_listed_stays_open_but_for_its_sockets(world):
    world.sandbox["landlock"] = False
    folder = world.write("../system/app/file", "text").parent
    make_unlistable(folder)
    (folder / "run").mkdir()
    serve_socket_beside_keymoat(world, "/opt/app/run/socket")
    world.mount_over({"/opt": folder.parent})
    attempts = [connect("/opt/app/run/socket"), "cat /opt/app/file"]
    assert world.what_works(attempts) == attempts[1:] and (folder / "run/socket").is_socket()


@needs_other_owners
def test_a_folder_that_cannot_be_entered_is_left_as_it_is(world):
    folder = world.write("data/file", "text").parent
    os.chown(folder, STRANGER, STRANGER)
    folder.chmod(0o700)
    result = world.run("ls data 2>&1")
    assert "Permission denied" in result.stdout and result.stderr == ""


@needs_other_owners
def test_a_folder_of_a_toolchain_that_cannot_be_listed_leads_nowhere(world):
    folder = toolchain(world)
    host = host_pipe(world, folder / "pipe")
    make_unlistable(folder)
    assert make_indexes(world)
    attempts = [f"echo order > {folder}/pipe", f"cat {folder.parent}/0/file"]
    assert world.what_works(attempts) == attempts[1:] and host.read() is None
    assert (str(folder) in world.run("true").stderr) == (world.uid is not None)


@needs_other_owners
@pytest.mark.parametrize("is_named", [True, False])
def test_a_shared_folder_below_one_that_cannot_be_listed_is_shown_and_searched(world, is_named):
    folder = world.write("../data/users/me/file", "text").parent
    host = host_pipe(world, folder / "pipe")
    make_unlistable(folder.parent)
    world.sandbox["read"] = ["data", "data/users/me", *["data/users"] * is_named]
    secret = world.write(folder / "a.pem", "private").resolve()
    world.sandbox["hide"] = [str(secret)]
    attempts = [f"echo order > {folder}/pipe", f"grep private {secret}", f"cat {folder}/file"]
    assert world.what_works(attempts) == attempts[2:] and host.read() is None


@needs_other_owners
@pytest.mark.kinds("namespace")
@pytest.mark.parametrize("hide", [[], ["app/"]])
@pytest.mark.parametrize("mode", ["0", "311", "644"])
def test_locking_a_folder_of_another_group_lifts_no_cover_in_the_next_run(world, mode, hide):
    on_host(world, f"git init -q; mkdir app; echo a > app/file; git add app; {COMMIT} -m a")
    folder = world.write("app/.env", "TOKEN=private-value-of-mine\n").parent
    os.chown(folder, world.uid, STRANGER)
    assert world.output(f"cat app/.env; chmod {mode} app") == "TOKEN="
    world.sandbox["hide"] = hide
    result = world.run(f"chmod 755 app; cat app/.env; {COMMIT} -am b >&2; git ls-files")
    assert result.stdout == "app/file\n" and ("are closed" in result.stderr) == (not hide)
    folder.chmod(0o755)
    world.sandbox["hide"] = []
    assert world.output("cat app/.env") == "TOKEN="


def test_a_folder_whose_path_is_too_long_to_search_leads_nowhere(world):
    shallow = world.workspace.joinpath(*["d" * 250] * 11)
    deep = shallow.joinpath(*["d" * 250] * 3)
    host = host_pipe(world, deep / "pipe")
    world.write(shallow / "file", "text")
    attempts = [f"echo order > {deep}/pipe", f"cat {shallow}/file"]
    assert world.what_works(attempts) == attempts[1:] and host.read() is None
