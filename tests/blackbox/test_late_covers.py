"""While a sandbox runs, what the host saves or replaces is covered as it would be at the start."""

import re
import time

import pytest
from isolation import kinds
from repositories import make_repository, on_host
from serving import Live
from test_scopes import COMMIT
from world import wait_until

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


@kinds("namespace", "namespace-root")
@pytest.mark.parametrize("writer", ["echo SECRET=mine > {}", "sh -c 'echo SECRET=mine > {}'; :"])
def test_a_file_is_the_sandboxes_though_its_writer_has_just_ended(world, server, writer):
    live = Live(server)
    for number in range(12):
        live.output(writer.format(f".env.{number}"))
        time.sleep(0.25)
    assert live.output("cat .env.*").split() == ["SECRET=mine"] * 12


FORMS = {
    "file": "echo {0} > {1}",
    "folder": "mkdir {1}; echo {0} > {1}/a",
}

COMMIT_WORK = "; ".join(
    f"echo {number} > wire.py; {command}; git show --name-status --format="
    for number, command in enumerate([f"{COMMIT} -m a .", f"git add -A; {COMMIT} -am b"])
)


def replace(path, make):
    """A script that puts what `make` creates as `../new` in the place of `path`."""
    return f"{make}; mv {path} ../old; mv ../new {path}"


@kinds("namespace", "namespace-root", "gvisor")
@pytest.mark.parametrize("before, after", [("file", "folder"), ("folder", "file")])
def test_a_hidden_path_that_changes_its_kind_is_hidden_again(world, before, after):
    world.sandbox["hide"] = ["secrets"]
    on_host(world, FORMS[before].format("old", "secrets"))
    change = replace("secrets", FORMS[after].format("hunter2", "../new"))
    change += "; " + FORMS[after].format("hunter2", "plain")
    result = after_the_guard(world, change, "true", "grep -rl hunter2 * | cut -d/ -f1")
    assert result.stdout == "plain\n"


def test_an_env_file_that_becomes_a_folder_is_shown_but_for_its_secrets(world):
    world.write(".env", "SECRET=old\n")
    make = f"mkdir ../new; echo text > ../new/a; echo {world.key} > ../new/config.json"
    then = "sed s/$API_KEY/fake/ .env/a .env/config.json"
    result = after_the_guard(world, replace(".env", make), "true", then)
    assert result.stdout.split() == ["text", "fake"]


@kinds("namespace", "namespace-root", "gvisor")
@pytest.mark.parametrize("before", [*FORMS, "nothing"])
def test_git_loses_no_file_of_a_folder_that_is_covered_during_a_run(world, before):
    make_repository(world)
    world.sandbox["hide"] = ["secrets"]
    if before in FORMS:
        on_host(world, FORMS[before].format("old", "secrets") + f"; git add -A; {COMMIT} -m old")
    change = "rm -rf secrets; " + FORMS["folder"].format("new", "../new") + "; mv ../new secrets"
    change += f"; git add -A; {COMMIT} -m new"
    ready = "grep -q new secrets/a && test ! -w secrets"
    result = after_the_host(world, change, ready, COMMIT_WORK)
    assert result.stdout.split() == ["M", "wire.py"] * 2


@kinds("namespace", "namespace-root", "gvisor")
def test_a_hidden_folder_shows_what_git_comes_to_track_in_it(world):
    make_repository(world, "mkdir secrets; echo old > secrets/a; echo old > secrets/gone")
    world.sandbox["hide"] = ["secrets/"]
    change = "cd secrets; mkdir deep; printf '\\377\\0new' > deep/b; ln -s a link; rm gone; "
    change += f"git add .; {COMMIT} -m new; echo hunter2 | tee a deep/b untracked"
    then = f"find secrets ! -type d | sort; cat secrets/link; wc -c < secrets/deep/b; {COMMIT_WORK}"
    seen = after_the_host(world, change, "test -e secrets/deep/b", then).stdout.split()
    assert seen[:5] == ["secrets/a", "secrets/deep/b", "secrets/link", "old", "5"]
    assert seen[5:] == ["M", "wire.py"] * 2


@pytest.mark.parametrize("branch", ["more", "free"])
def test_no_switch_adds_a_file_to_a_folder_that_is_hidden_during_a_run(world, branch):
    make_repository(world)
    script = "git branch free; git switch -qc more; " + FORMS["folder"].format("a", "secrets")
    on_host(world, f"{script}; git add -A; {COMMIT} -m 2; git switch -q main")
    world.sandbox["hide"] = ["secrets/"]
    then = f"git switch -q {branch}; git branch --show-current; {COMMIT} -am 3 >&2"
    result = after_the_guard(world, "mkdir secrets; echo b > secrets/b", "true", then)
    assert result.stdout.strip() == ("main" if branch == "more" else "free")
    assert on_host(world, "git show more:secrets/a") == "a"


def test_a_hidden_folder_shows_no_object_of_git_but_a_file(world):
    make_repository(world, "mkdir secrets; echo old | tee secrets/a secrets/b")
    world.sandbox["hide"] = ["secrets/"]
    stage = "git update-index --cacheinfo 100644,$(git rev-parse HEAD),secrets/a"
    wait = "for n in $(seq 200); do test -s secrets/a || break; sleep 0.05; done"
    assert world.output(f"{stage}; {wait}; cat secrets/a secrets/b") == "old"


def test_a_folder_that_is_hidden_during_a_run_stops_no_build(world):
    world.sandbox["hide"] = ["secrets/"]
    change = FORMS["folder"].format("hunter2", "secrets")
    result = after_the_guard(world, change, "true", "tar -cf /tmp/a . && tar -tf /tmp/a | sort")
    assert result.stdout.split() == ["./", "./later.json", "./secrets/", "./wire.py"]


@pytest.mark.parametrize("change", ["new file", "new folder"])
def test_secrets_are_covered_in_a_read_only_folder_too(world, change):
    world.write("conf/plain", "text\n")
    world.sandbox["read"] = [str(world.workspace / "conf")]
    script = f"echo KEY={world.key} > conf/.env"
    if change == "new folder":
        world.write("conf/.env", f"KEY={world.key}\n")
        script = replace("conf", "cp -r conf ../new")
    then = "sed s/$API_KEY/fake/ conf/.env conf/plain; touch conf/x && echo written"
    assert after_the_guard(world, script, "true", then).stdout.split() == ["KEY=fake", "text"]


@kinds("namespace", "namespace-root", "gvisor")
def test_a_read_only_file_that_the_host_saves_stays_read_only(world):
    world.sandbox["read"] = [str(world.write("Makefile", "old\n"))]
    world.write("other", "old\n")
    then = "for name in Makefile other; do echo inside >> $name; cat $name; done"
    result = after_the_guard(world, "sed -i s/old/new/ Makefile other", "true", then)
    assert result.stdout.split() == ["new", "new", "inside"]
    assert (world.workspace / "Makefile").read_text() == "new\n"


def test_a_read_only_file_that_gets_a_key_shows_its_fake(world):
    world.sandbox["read"] = [str(world.write("config.json", "old\n"))]
    change = f"sed -i s/old/{world.key}/ config.json"
    result = after_the_guard(world, change, "true", "sed s/$API_KEY/fake/ config.json")
    assert result.stdout == "fake\n"


@pytest.mark.parametrize("pause", [0, 0.3])
def test_covers_outside_the_workspace_outlast_the_folders_above_them(world, pause):
    make = f"mkdir a; sleep {pause}; mkdir -p a/b/c; cd a/b/c; echo hunter2 | tee token fixed open"
    on_host(world, f"mkdir ../shared; cd ../shared; {make}")
    folder = world.folder / "shared/a/b/c"
    world.sandbox.update(write=["shared"], read=[f"{folder}/fixed"], hide=[f"{folder}/token"])
    then = f"cd {folder}; grep -l hunter2 *; for name in *; do test -w $name && echo $name; done"
    result = after_the_guard(world, f"(cd ../shared; rm -r a; {make})", "true", then)
    assert result.stdout.split() == ["fixed", "open", "open"]


@pytest.mark.parametrize("before", ["", "echo SECRET=old > .env"])
def test_a_link_that_the_host_makes_hides_what_it_leads_to(world, before):
    on_host(world, before)
    change = "mkdir cfg; echo SECRET=hunter2 | tee cfg/dev cfg/other; ln -sf cfg/dev .env; "
    change += "sleep 0.5; sed -i '' cfg/dev"
    result = after_the_guard(world, change, "true", "cat .env cfg/dev cfg/other")
    assert result.stdout.split() == ["SECRET=", "SECRET=", "SECRET=hunter2"]


def test_a_link_that_the_sandbox_makes_hides_nothing_and_shows_nothing(world):
    private = world.write(world.home / "private", "NAME_OF_MINE=hunter2\n")
    world.write("old", "SECRET=old\n")
    script = f"echo SECRET=mine > dev; touch {private}; sleep 1; ln -s dev .env; ln -s old .env.a; "
    script += f"ln -s {private} .env.b; sleep 1; cat .env .env.a .env.b; echo A=1 >> .env"
    assert world.output(script).split() == ["SECRET=mine", "SECRET=old"]


def test_a_hidden_folder_that_the_host_brings_back_is_hidden_from_a_busy_sandbox(world):
    world.write("secrets/a", "hunter2")
    world.sandbox["hide"] = ["secrets/"]
    busy = "echo; for n in $(seq 2000); do echo > $n; "
    busy += "test -e z.json -a ! -w z.json && break; sleep .01; done; grep -rl hunter2 *"
    process = world.started(busy)
    change = "rm -r secrets; sleep 1.5; " + FORMS["folder"].format("hunter2", "secrets")
    on_host(world, f"{change}; echo hunter2 > plain; echo {world.key} > z.json")
    assert world.finish(process).stdout == "plain\n"
