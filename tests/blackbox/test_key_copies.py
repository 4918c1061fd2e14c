"""Copies of a configured key show its fake, .env files show no secret, and covers stay on."""

import base64
import re
import sys
import time
from urllib.parse import quote

import pytest
from isolation import kinds
from repositories import make_repository, on_host
from serving import Live
from world import API, wait_until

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


SAVES = {
    "sed": "sed -i s/PORT=1/PORT=2/ {0}",
    "vim": "mv {0} {0}~; sed s/PORT=1/PORT=2/ {0}~ > {0}; rm {0}~",
    "folder": "cp -r app new; sed -i s/PORT=1/PORT=2/ new/.env; rm -r app; mv new app",
    "often": "for n in $(seq 100); do sed -i '' {0}; done; sed -i s/PORT=1/PORT=2/ {0}",
    "anew": 'text=$(sed s/PORT=1/PORT=2/ {0}); rm {0}; echo "$text" > {0}',
}


def after_the_host(world, change, ready, then, **options):
    """The output of `then`, once `ready` holds inside after the host's `change`."""
    wait = f"for n in $(seq 200); do ({ready}) 2>&- && break; sleep 0.05; done"
    process = world.started(f"echo; read a; {wait}; {then}", **options)
    on_host(world, change)
    return world.finish(process, "\n")


def after_the_guard(world, change, ready, then):
    """Also waits for a later file's cover, since a saved file is at first given its old text."""
    change += f"; echo {world.key} > later.json"
    return after_the_host(world, change, f"grep -q $API_KEY later.json && {ready}", then)


@kinds("namespace", "namespace-root", "gvisor")
@pytest.mark.parametrize("save", SAVES)
def test_a_file_that_the_host_saves_is_covered_again(world, save):
    world.write("app/.env", f"PORT=1\nSECRET=hunter2\nAPI_KEY={world.key}\n")
    ready = "grep -q $API_KEY app/.env && grep -q PORT=2 app/.env"
    then = "sed s/$API_KEY/fake/ app/.env; (echo > app/.env) 2>&-"
    result = after_the_guard(world, SAVES[save].format("app/.env"), ready, then)
    assert result.stdout == "PORT=2\nSECRET=\nAPI_KEY=fake\n", result.stderr
    assert world.key in (world.workspace / "app/.env").read_text()


def test_a_file_that_has_lost_its_key_shows_its_new_text(world):
    world.write("config.json", world.key)
    change = "sed -i 's/.*/clean/' config.json"
    result = after_the_guard(world, change, "grep -q clean config.json", "cat config.json")
    assert result.stdout == "clean"


def test_other_covers_come_back_too(world):
    make_repository(world)
    world.write("key", world.key)
    world.policy_file = world.workspace / "policy.yaml"
    world.upstream["ca_files"] = ["../ca.pem"]
    world.credential["from"] = "file:key"
    change = f"git remote add o https://me:{world.key}@x.test; sed -i '' key policy.yaml"
    ready = "test -L .git/config -a ! -s key -a ! -w policy.yaml"
    result = after_the_host(world, change, ready, f"{ready} && echo covered; cat .git/config")
    assert result.stdout.startswith("covered") and world.key not in result.stdout


def test_files_that_the_host_makes_during_a_run(world):
    make_repository(world)
    world.sandbox["hide"] = ["*.pem"]
    change = "mkdir -p a/b; echo SECRET=hunter2 > a/b/.env; echo hunter2 > k.pem; "
    change += f"echo PORT=1 > .env.plain; echo {world.key} > config.json"
    ready = "test ! -w a/b/.env -a ! -w k.pem -a ! -w config.json"
    then = "sed s/$API_KEY/fake/ a/b/.env k.pem config.json; git add -A; git ls-files"
    result = after_the_host(world, change, ready, then)
    assert result.stdout.split() == ["SECRET=", "fake", ".env.plain", "wire.py"]
    assert "hidden from then on" in result.stderr


def test_a_sandbox_keeps_the_use_of_its_own_env_file(world):
    script = "mkdir a; echo SECRET=mine > a/.env; sleep 0.6; echo B=2 >> a/.env; sleep 0.3"
    script += "; (echo SECRET=slow; sleep 0.6) > a/.env.a; mv a/.env.a a/.env.b; sleep .6; mv a b"
    seen = world.output(script + "; sleep 0.3; cat b/.env*; rm -r b")
    assert seen == "SECRET=mine\nB=2\nSECRET=slow"


def test_a_file_saved_while_the_sandbox_writes_is_hidden_or_named(world):
    # Once the later file is covered, the guard has seen the earlier ones.
    busy = "echo; for n in $(seq 2000); do echo > $n; "
    busy += "test -e z.json -a ! -w z.json && break; sleep .01; done"
    process = world.started(busy)
    on_host(world, f"echo A=1 > .env; echo SECRET=hunter2 > .env.local; echo {world.key} > z.json")
    told = world.finish(process).stderr
    assert f"{world.workspace}/.env.local" in told and not re.search(r"/\.env\b(?!\.)", told)


def test_the_api_tells_its_own_writes_from_the_hosts(world, server):
    live = Live(server)
    live.output("echo SECRET=mine > .env")
    # The guard takes the sandbox to be writing until it next looks, which a new .env file prompts.
    world.write(".env.plain", "PORT=1\n")
    world.write("later.json", world.key)
    wait_until(lambda: live.run("grep -q $API_KEY later.json").status == 0)
    time.sleep(0.5)
    world.write("a/.env", "SECRET=hunter2\n")
    wait_until(lambda: live.output("cat a/.env") == "SECRET=")
    live.output("echo SECRET=also > .env.local")
    assert live.output("sleep 0.5; cat .env .env.local") == "SECRET=mine\nSECRET=also"
