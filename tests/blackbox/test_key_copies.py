"""Copies of a configured key show its fake, and .env files show no secret."""

import base64
import sys
from urllib.parse import quote

import pytest
from clients import use_reftables
from isolation import kinds
from repositories import make_repository, on_host
from world import API

PLACES = {
    ".env.production": "API_KEY={}\n",
    "backend/.env": "export API_KEY={}\n",
    ".envrc": "export API_KEY={}\n",
    "deep/er/config.json": '{{"key": "{}"}}',
    ".npmrc": "//registry.example.test/:_authToken={}\n",
    "src/app.py": "KEY = '{}'\n",
    "../shared/notes.txt": "{} twice {}",
    "../home/.local/bin/tool": "#!/bin/sh\necho {}\n",
}


@kinds("namespace", "namespace-root", "gvisor")
def test_copies_show_the_fake_and_cannot_be_written(world, origin):
    for path, text in PLACES.items():
        world.write(path, text.format(world.key, world.key))
    world.write("plain.json", "{}")
    world.env["PATH"] += f":{world.home}/.local/bin"
    paths = " ".join(PLACES)
    script = f"echo $API_KEY; cat {paths}; for f in {paths}; do (echo > $f; rm -f $f) 2>&-; done"
    script += f'; curl -so /dev/null -H "Authorization: Bearer $(cut -d= -f2 .npmrc)" {API}'
    result = world.run(script + "; echo 1 > plain.json", flags=["--read", "../shared"])
    fake, seen = result.stdout.split("\n", 1)
    assert seen == "".join(text.format(fake, fake) for text in PLACES.values())
    assert all(world.key in (world.workspace / path).read_text() for path in PLACES)
    assert origin.requests[0].headers["Authorization"] == f"Bearer {world.key}"
    assert (world.workspace / "plain.json").read_text() == "1\n"
    assert "src/app.py" in result.stderr and world.key not in result.stderr


def test_a_key_of_a_preset_with_no_policy(world):
    world.policy = None
    world.env["OPENAI_API_KEY"] = world.key
    for name in ".env", "config.json":
        world.write(name, f"OPENAI_API_KEY={world.key}\n")
    script = "grep -lx OPENAI_API_KEY=$OPENAI_API_KEY .env config.json"
    assert world.output(script, flags=["--key", "openai"]) == ".env\nconfig.json"


def test_a_key_in_a_reflog(world):
    make_repository(world)
    on_host(world, f"GIT_REFLOG_ACTION='pull {world.key}' git commit -q --allow-empty -m 2")
    script = "git commit -q --allow-empty -m inside; git gc -q; git reflog --all"
    seen = world.output(script)
    assert "pull " in seen and world.key not in seen
    newest, older, _ = on_host(world, "git reflog main").splitlines()
    assert "inside" in newest and world.key in older


@pytest.mark.parametrize("is_reftable", [False, True])
@pytest.mark.parametrize("place", ["bare", "large", "overlay"])
def test_a_key_in_the_reflog_of_other_kinds_of_workspace(world, place, is_reftable):
    if is_reftable:
        use_reftables(world)
    make_repository(world)
    if place == "bare":
        on_host(world, "git clone -q --bare . ../p.git; git -C ../p.git worktree add -q ../tree")
        world.workspace = world.workspace.parent / "tree"
    if place == "large":
        on_host(world, "mkdir m; cd m; seq 10100 | xargs touch")
    on_host(world, f"GIT_REFLOG_ACTION='pull {world.key}' git commit -q --allow-empty -m 2")
    script = "git commit -q --allow-empty -m inside && git reflog --all"
    result = world.run(script, flags=["--overlay"] if place == "overlay" else [])
    assert world.key not in result.stdout
    assert ("git has a real key" in result.stderr) if is_reftable else ("inside" in result.stdout)
    assert ("inside" in on_host(world, "git reflog")) == (not is_reftable and place != "overlay")


@pytest.mark.parametrize("object_format", ["sha1", "sha256"])
def test_a_key_in_the_reflog_of_a_reftable_is_refused(world, object_format):
    use_reftables(world)
    world.env["GIT_DEFAULT_HASH"] = object_format
    make_repository(world)
    assert world.output("git reflog --format=%gs") == "commit (initial): first"
    # The newer entries fill several blocks before the one with the key.
    script = f"git update-ref -m 'pull {world.key}' --create-reflog refs/z HEAD; "
    script += "for n in 1 2 3 4 5 6; do git commit -q --allow-empty -m $(seq -s, 400); done; "
    on_host(world, script + "git pack-refs")
    result = world.run("git reflog --all")
    assert result.returncode != 0 and result.stdout == ""
    assert "git has a real key in" in result.stderr and "/.git/reftable/" in result.stderr
    world.output("git commit --allow-empty -m 2", flags=["--allow-committed-keys"])
    assert world.run("true").returncode != 0
    world.sandbox["hide"] = [".git"]
    assert world.output("ls -A .git") == ""
    del world.sandbox["hide"]
    on_host(world, "git reflog expire --expire=now --all; git pack-refs")
    assert world.key not in world.output("git reflog --all")


HOLD_LEASE = """
import fcntl, signal, sys, time
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGIO])
file = open(sys.argv[1], "r+")
fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
print("leased", flush=True)
signal.sigtimedwait([signal.SIGIO], 20)
time.sleep(0.5)
"""


@pytest.mark.parametrize("name", ["notes.txt", ".env"])
def test_a_file_that_a_program_of_the_host_has_a_lease_on_is_searched(world, name):
    world.write(name, f"API_KEY={world.key}\n")
    holder = world.spawn([sys.executable, "-c", HOLD_LEASE, name])
    assert holder.stdout.readline() == "leased\n"
    fake, seen = world.output(f"echo $API_KEY; cat {name}").split("\n")
    assert seen == f"API_KEY={fake}" and fake != world.key


def test_encoded_copies_and_other_tasks_keys(world):
    world.key = world.env["REAL_API_KEY"] = "made/up+key/0123456789"
    world.env["OTHER"] = other = "other-key-0123456789"
    world.policy["credentials"]["other"] = {"from": "env:OTHER", "env": "O", "hosts": "a.test"}
    world.write("basic", "Basic " + base64.b64encode(b"me:" + world.key.encode()).decode() + "\n")
    world.write("url", quote(world.key, safe=""))
    world.write("wide", world.key.encode("utf-16"))
    world.write("other", other)
    code = """
        import base64, urllib.parse
        fake = os.environ['API_KEY']
        print(base64.b64decode(open('basic').read()[6:]).decode() == 'me:' + fake,
              urllib.parse.unquote(open('url').read()) == fake,
              open('wide', encoding='utf-16').read() == fake, open('other').read())
    """
    seen = world.python(code).split()
    assert seen[:3] == ["True"] * 3 and len(seen[3]) == len(other) and seen[3] != other


@kinds("namespace-root")
def test_the_systems_variables(world):
    world.write("../environment", f"API_KEY={world.key}\n")
    run = world.command("sh", "-c", 'test "$(cat /etc/environment)" = API_KEY=$API_KEY')
    inside = 'mount -t overlay -o lowerdir=../etc:/etc none /etc && exec "$@"'
    on_host(world, "mkdir ../etc; mv ../environment ../etc")
    result = world.execute(["unshare", "-m", "sh", "-c", inside, "sh", *run])
    assert result.returncode == 0, result.stderr


def test_git_records_no_fake(world):
    make_repository(world, "echo placeholder > config.json; echo API_KEY= > .env; echo 1 > a")
    for name in "config.json", ".env", "new.json":
        world.write(name, f"API_KEY={world.key}\n")
    on_host(world, f"git remote add origin https://me:{world.key}@api.example.test/a")
    script = """set -e; git reset -q --hard; echo 2 > a; git stash -qu; git stash pop -q; git add -A
        git commit -qm 2; git status -s; git remote rename origin up
        cat config.json .env new.json .git/config | grep -c $API_KEY"""
    result = world.run(script)
    assert result.stdout == "4\n" and "holds a token" not in result.stderr, result.stderr
    assert on_host(world, "git show --format= --name-only") == "a"
    assert world.key in on_host(world, "git remote get-url up")
    assert on_host(world, "git status -s").split() == "M .env M config.json ?? new.json".split()


@pytest.mark.parametrize("change", ["true", "echo more >> .env", "git rm -q --cached .env"])
def test_a_committed_key_stops_the_start(world, change):
    make_repository(world, f"echo API_KEY={world.key} > .env")
    on_host(world, change)
    refused = world.refuses_to_start(f"git has a real key in {world.workspace}/.env")
    assert "--allow-committed-keys" in refused.stderr
    assert world.output("echo started", flags=["--allow-committed-keys"]) == "started"
    world.sandbox["hide"] = [".git"]
    assert world.key not in world.run("git show HEAD:.env; cat .env").stdout
    assert world.output("echo started") == "started"


def test_a_server_refuses_a_workspace_with_a_committed_key(world, serve):
    make_repository(world, f"echo {world.key} > config.json")
    server, order = serve(), {"workspace": str(world.workspace)}
    refused = server.call("POST", "/v1/sandboxes", order)
    assert refused.status == 422 and b"sandbox.allow_committed_keys" in refused.body
    world.sandbox["allow_committed_keys"] = True
    server.reload()
    assert server.create(**order)


def test_a_committed_key_that_is_allowed_is_named(world):
    make_repository(world, f"echo {world.key} > config.json")
    world.sandbox["allow_committed_keys"] = True
    result = world.run('test "$(cat config.json)" = $API_KEY && git status -s')
    assert (result.returncode, result.stdout) == (0, "")
    assert "git has a real key in" in result.stderr and on_host(world, "git status -s") == ""


@kinds("namespace")
@pytest.mark.slow_when_sanitized
def test_the_bounds_of_the_search_are_named(world):
    assert world.run("true").stderr == ""
    world.write("large.json", "x" * (17 << 20))
    assert f"large files: {world.workspace}/large.json" in world.run("true").stderr
    on_host(world, "mkdir -p many/z; cd many; seq 10000 | xargs touch")
    world.write("many/z/config.yaml", world.key)
    result = world.run("cat many/z/config.yaml")
    assert "the likeliest 2000 of 10003 files" in result.stderr and world.key != result.stdout != ""


def test_large_files_of_a_small_tree_are_searched(world):
    for name, size in ("big.log", 200_000), ("dump.json", 3 << 20):
        world.write(name, "a\n" * (size // 2) + world.key)
    result = world.run("grep -c $API_KEY big.log dump.json")
    assert result.stdout.split() == ["big.log:1", "dump.json:1"] and "left out" not in result.stderr


def test_other_files_are_hidden_only_if_they_set_a_secret(world):
    script = 'use nix\nexport PATH=$PWD/bin:$PATH\nexport TOKEN="$(pass x)"\n'
    npm = "registry=https://npm.example.test/api/npm/all-virtual-a1b2c3d4/\n"
    npm += "//a.test/:_authToken=${T}\n"
    files = {
        "prod.env": ("PORT=1\nGO=go1.22\n", "A_SECRET=hunter2\n", "PORT=1\nGO=\nA_SECRET=\n"),
        ".dev.vars": ("", "DB=postgres://me:hunter2@db\n", "DB=\n"),
        ".envrc": (
            script,
            'export KEY="a\nhunter2"\n# PW=hunter2',
            script + "export KEY=\n# PW=\n",
        ),
        ".npmrc": (npm, "//b.test/:_authToken=hunter2\n", npm + "//b.test/:_authToken=\n"),
    }
    for name, (plain, secret, _) in files.items():
        world.write(f"plain/{name}", plain)
        world.write(f"secret/{name}", plain + secret)
    names = " ".join(files)
    result = world.run(f"cd secret; cat {names}; cd ../plain; cat {names} && rm {names}")
    assert result.returncode == 0, result.stderr
    assert result.stdout == "".join(texts[i] for i in (2, 0) for texts in files.values())


def test_what_is_shown_of_env_files(world):
    shown = "PORT=3000\nDEBUG=true\nMODEL=gpt-4o-mini\nURL=https://api.example.test/v1\nEMPTY=\n"
    secrets = """
        # OLD=hunter2
        PASSWORD=1234
        export DATABASE_URL="postgres://me:hunter2@db/app" # note
        HOOK=https://hooks.example.test/T0123/hunter2X9a
        PEM="-----BEGIN KEY-----
        hunter2=x
        -----END KEY-----"
        aHVudGVyMg==
        OTHER = hunter2
    """
    for name in ".env", "a/b/.env.local", ".env.example", "node_modules/a/.env":
        world.write(name, b"\xef\xbb\xbf" + (shown + secrets).replace("\n", "\r\n").encode())
    hidden = "PASSWORD=\nexport DATABASE_URL=\nHOOK=\nPEM=\nOTHER=\n"
    assert world.run("cat .env a/b/.env.local").stdout == (shown + hidden) * 2
    assert world.output("grep -rl hunter2 . | sort") == "./.env.example\n./node_modules/a/.env"
    world.sandbox["hide"] = ["!.env.local"]
    assert "hunter2" in world.output("cat a/b/.env.local")
