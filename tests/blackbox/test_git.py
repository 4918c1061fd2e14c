"""git sees in a sandbox what it sees on the host, or its write fails."""

import os

import pytest
from isolation import both_users
from repositories import USER, make_repository, on_host


def fails(world, script, **options):
    return world.run(script, **options).returncode != 0


@both_users
@pytest.mark.parametrize("setup", ["", "git update-index --split-index --index-version 4"])
def test_a_tracked_secret_shows_as_git_has_it(world, setup):
    make_repository(world, "echo KEY=example > .env; mkdir keys; echo old > keys/k; echo 1 > a")
    on_host(world, f"echo KEY=real > .env; echo real > keys/k; echo real > keys/new; {setup}")
    world.sandbox["hide"] = ["keys/"]
    script = "cat .env keys/*; echo 2 > a; git stash -q; git stash pop -q; git commit -qam 2"
    assert world.output(f"set -e; {script}; git status -s") == "KEY=example\nold"
    assert on_host(world, "git show --format= --name-only; cat .env") == "a\nKEY=real"
    assert on_host(world, "git status -s").split() == "M .env M keys/k ?? keys/new".split()


def test_a_tracked_file_without_a_secret_follows_its_branch(world):
    make_repository(world, "echo A=1 > .env")
    on_host(world, "git checkout -qb other; echo A=2 > .env; git commit -qam 2")
    assert world.output("git checkout -q main; cat .env; git status -s") == "A=1"


def test_a_tracked_secret_stays_hidden_where_its_repository_is(world):
    on_host(world, "echo private > .env; git init -q --separate-git-dir ../apart; git add .env")
    assert world.run("cat .env").stdout == ""


def test_a_branch_switch_cannot_make_git_revert_a_covered_file(world):
    make_repository(world, "echo A=1 > .env; echo 1 > a")
    on_host(world, "git checkout -qb other; echo A=2 > .env; git commit -qam 2")
    on_host(world, "git checkout -q main; echo A=real > .env")
    assert "nothing was done" in world.run("git checkout -q other").stderr
    world.output("/usr/bin/git checkout -q other; echo 2 > a; git commit -qam 3")
    assert on_host(world, "git show HEAD:.env HEAD:a; cat .env") == "A=2\n2\nA=real"


@both_users
@pytest.mark.parametrize("start", ["on the host", "inside"])
def test_an_untracked_secret_is_never_recorded_or_removed(world, start):
    on_host(world, USER + "echo real > .env; echo real > 'my key'")
    on_host(world, "git init -q" if start == "on the host" else "true")
    world.write("key", world.key)
    world.credential["from"] = "file:work/key"
    world.sandbox["hide"] = ["my key"]
    world.output("set -e; git init -q; git add -A; git commit -qm 1; git clean -fdq; git stash -qu")
    assert on_host(world, "git ls-files; cat .env") == "wire.py\nreal"
    assert "is hidden in this sandbox" in world.run("git add -f .env").stderr
    assert world.output("git init -q n; cd n; touch .env; git add -A; git ls-files") == ".env"


@both_users
def test_sibling_worktrees_keep_their_records(world):
    make_repository(world)
    on_host(world, "for t in a b gone; do git worktree add -q ~/$t; done; rm -r ~/gone")
    on_host(world, "cd ~/a; touch staged; git add staged")
    world.output("git -c gc.worktreePruneExpire=now gc -q", cwd=world.home / "b")
    assert fails(world, "git worktree remove --force ~/a")
    assert sorted(os.listdir(world.workspace / ".git/worktrees")) == ["a", "b"]
    assert on_host(world, "git -C ~/a status -s") == "A  staged"


@pytest.mark.parametrize(
    "setup",
    [
        "mkdir -p ~/.config/git; cp ~/rules ~/.config/git/ignore",
        "git config --global core.excludesFile '~/rules'",
        "git config core.excludesFile ~/rules",
        "git config -f ~/more core.excludesFile ~/rules; git config include.path '~/more'",
        "git config -f ~/more core.excludesFile ~/rules; "
        "git config --global includeIf.gitdir:$PWD/.path more",
    ],
)
def test_the_users_ignore_file_holds(world, setup):
    make_repository(world)
    on_host(world, f"echo '*.mine' > ~/rules; touch a.mine plain .env; {setup}")
    world.output("set -e; git add -A; git clean -fdq")
    assert on_host(world, "git ls-files; ls *.mine") == "plain\nwire.py\na.mine"


def test_settings_come_along_without_secrets(world):
    config = """\ufeff[user]\r
        name = "A ; B" # comment
        [includeIf "gitdir:~/work/"]
        path = .work
        [core]
        autocrlf = input
        [github]
        token = hunter2
        [url "https://me:hunter2@example.test/"]
        insteadOf = x:
        [alias]
        st = status
        gist = !curl -H 'Authorization: token hunter2'
        [filter "crypt"]
        clean = openssl enc -k hunter2
    """
    world.write(world.home / ".gitconfig", config)
    world.write(world.home / ".work", "[user]\nemail = work@example.test\n[smtp]\npass = hunter2\n")
    on_host(world, "git init -q ~/work/app")
    script = "for k in user.name user.email core.autocrlf alias.st; do git config $k; done"
    script += "; grep -rs hunter2 /run ~ || true"
    seen = world.output(script, cwd=world.home / "work/app")
    assert seen.splitlines() == ["A ; B", "work@example.test", "input", "status"]


def test_a_faulty_user_configuration_stops_git_as_it_does_outside(world):
    world.write(world.home / ".gitconfig", "[core]\nfine = 1\n[broken\n")
    result = world.run("git init -q")
    assert result.returncode != 0 and ".gitconfig cannot be used: line 3" in result.stderr


@pytest.mark.parametrize("scope", ["--global", "--local"])
@pytest.mark.parametrize("command, works", [("tr a-z A-Z", True), ("~/hidden/upper", False)])
def test_a_filter_runs_or_fails_the_write(world, scope, command, works):
    make_repository(world, "echo '*.up filter=up' > .gitattributes")
    world.write_program("hidden/upper", "#!/bin/sh\ntr a-z A-Z\n")
    on_host(world, f"git config {scope} filter.up.clean '{command}'")
    on_host(world, f"git config {scope} filter.up.required false")
    assert fails(world, "echo text > a.up; git add a.up && rm a.up && git checkout a.up") != works
    assert on_host(world, "git show :a.up || true") == ("TEXT" if works else "")


def test_tracked_hooks_follow_a_branch_switch(world):
    make_repository(world, "mkdir hooks; echo 1 > hooks/post-gc; git config core.hooksPath hooks")
    on_host(world, "git checkout -qb other; echo 2 > hooks/post-gc; git commit -qam 2")
    result = world.run("git checkout -q main; git status -s; cat hooks/post-gc")
    assert result.stdout == "1\n" and "hooks/post-gc" in result.stderr


@both_users
def test_safe_settings_are_carried_back_and_the_rest_named(world):
    make_repository(world)
    on_host(world, "git remote add origin https://git.example.test/a; echo '# mine' >> .git/config")
    safe = {"branch.main.remote": "origin", "branch.main.merge": "refs/heads/x", "user.name": "B"}
    unsafe = {
        "core.hooksPath": ".husky/_",
        "core.worktree": "/tmp",
        "alias.st": "!evil",
        "remote.origin.url": "https://evil.example.test/a",
        "remote.origin.pushurl": "https://evil.example.test/a",
        "remote.origin.uploadpack": "evil",
        "remote.new.url": "https://evil.example.test/a",
        "branch.other.remote": "ext::evil",
        "url.https://evil.example.test/.insteadOf": "https://git.example.test/",
        "include.path": "../evil",
        "submodule.x.update": "!evil",
    }
    before = on_host(world, "git config --local -l").splitlines()
    edits = [f"git config -f .git/config '{k}' '{v}'" for k, v in (safe | unsafe).items()]
    result = world.run(" && ".join(edits))
    assert result.returncode == 0
    added = set(on_host(world, "git config --local -l").splitlines()) ^ set(before)
    assert added == {f"{key}={value}" for key, value in safe.items()}
    assert all(key.lower() in result.stderr for key in unsafe) and "user.name" not in result.stderr
    assert "# mine" in (world.workspace / ".git/config").read_text()
    again = world.run("git config core.hooksPath")
    assert (again.stdout, again.stderr) == (".husky/_\n", "")


def test_a_remote_can_be_renamed_and_removed(world):
    make_repository(world)
    on_host(world, "git remote add a https://x.test/a; git remote add b https://x.test/b")
    assert world.run("git remote rename a c && git remote remove b").stderr == ""
    assert on_host(world, "git remote; git remote get-url c") == "c\nhttps://x.test/a"


def test_the_hosts_own_settings_survive_a_run_but_lend_no_cover(world):
    make_repository(world)
    process = world.started("git config pull.ff only; echo; read a; git config core.pager evil")
    on_host(world, "git remote add mine https://x.test/a; git config my.own 1")
    world.finish(process, "\n")
    settings = on_host(world, "git config --local -l")
    assert all(key in settings for key in ("remote.mine.url", "my.own", "pull.ff"))
    assert "evil" not in settings


@pytest.fixture
def monorepo(world):
    for path in ("app/a", "lib/b", "lib/.env.example"):
        world.write(path, "1\n")
    make_repository(world)
    for path in (".env", "lib/.env.production", "lib/k.pem"):
        world.write(path, "private\n")
    world.sandbox["hide"] = ["*.pem"]
    return world.workspace / "app"


@both_users
def test_a_folder_of_a_monorepo(world, monorepo):
    script = "git status -s; echo 2 > a; git add -A ..; git commit -qm 2; grep -rl private .."
    assert world.run(f"{script}; cat ../lib/b", cwd=monorepo).stdout == "1\n"
    assert on_host(world, "git show --format= --name-only") == "app/a"
    assert fails(world, "touch ../lib/new", cwd=monorepo)


MOVES = "checkout {0}, switch -c new {0}, merge {0}, rebase {0}, reset --hard {0}, cherry-pick {0}"


@pytest.mark.parametrize("command", [*MOVES.split(", "), "-C .. pull --no-rebase . {0}"])
def test_a_command_that_would_change_the_rest_changes_nothing(world, monorepo, command):
    script = """for b in near far; do
        git checkout -qb $b main; echo $b > app/b; test $b = near || echo new > lib/new
        git add app lib/b $(ls lib/new); git commit -qm $b
    done; git checkout -q main; echo mine > app/a; git commit -qam mine"""
    on_host(world, script)
    state = "git branch; git rev-parse HEAD; git status -s"
    before = on_host(world, state)
    result = world.run("git " + command.format("far"), cwd=monorepo)
    assert result.returncode == 1 and "nothing was done" in result.stderr
    assert on_host(world, state) == before
    world.output("git " + command.format("near"), cwd=monorepo)
    assert (monorepo / "b").read_text() == "near\n"


def test_a_stash_in_a_monorepo(world, monorepo):
    world.output("echo 2 > a; git stash && git stash pop && git stash list", cwd=monorepo)
    world.write("lib/b", "the user's\n")
    assert fails(world, "git stash", cwd=monorepo) and (monorepo / "a").read_text() == "2\n"
    assert world.output("git stash -q -- . && cat a", cwd=monorepo) == "1"


@both_users
def test_an_overlay_in_a_monorepo(world, monorepo):
    assert world.output("git log --format=%s", cwd=monorepo, flags=["--overlay"]) == "first"


def test_large_files_are_pushed_from_a_repository_that_had_none(world):
    make_repository(world, "git lfs install --skip-repo; echo origin > .gitignore")
    on_host(world, "git init -q --bare origin; git remote add origin $PWD/origin")
    script = "git lfs install; git lfs track '*.bin'; seq 9 > a.bin; git add -A; git commit -m 2"
    result = world.run(f"set -e; {script}; git push origin main")
    assert result.returncode == 0 and "set aside" not in result.stderr
    assert on_host(world, "git clone -q origin ../copy; wc -l < ../copy/a.bin") == "9"
    assert (world.workspace / ".git/hooks/pre-push").exists()
    forged = """sed 's/2 "/2 $(evil)"/' .git/hooks/pre-push > n/.git/hooks/pre-push"""
    assert "n/.git/hooks/pre-push; see" in world.run("git init -q n; " + forged).stderr


@both_users
def test_hooks_that_a_sandbox_installs_are_for_sandboxes(world):
    make_repository(world)
    hook = "printf '#!/bin/sh\\necho {1} >&2' > .git/hooks/{0}; chmod +x .git/hooks/{0}"
    process = world.started(hook.format("pre-commit", "theirs") + "; echo; read a")
    on_host(world, hook.format("post-commit", "mine"))
    assert "set aside: hooks/pre-commit;" in world.finish(process, "\n").stderr
    commit = "git commit -q --allow-empty -m 2 2>&1"
    assert (world.output(commit), on_host(world, commit)) == ("theirs\nmine", "mine")


AHEAD = "git checkout -qb other; echo 22 > lib/b; git commit -qam 2; git checkout main"


def test_the_read_only_rest_is_never_recorded_as_reverted(world, monorepo):
    on_host(world, AHEAD)
    result = world.run("/usr/bin/git checkout other; echo 2 > a; git commit -am 3", cwd=monorepo)
    assert result.returncode != 0 and "`git restore` brings them up to date: lib/b" in result.stderr
    assert on_host(world, "git show other:lib/b") == "22"


@both_users
@pytest.mark.parametrize(
    "undo",
    [
        "git reset HEAD~1",
        "git -C .. undo",
        "git -c alias.a=b -c \"alias.b=-p reset 'HEAD~1'\" a",
        "git --git-dir=../.git --work-tree .. reset HEAD~1",
        "git reset HEAD~1; git reset ORIG_HEAD; git reset HEAD~1",
        "git reset --soft HEAD~1; git restore -qS :/",
        "git reset --soft HEAD~1; git restore --stage :/",
        "git update-index --split-index; git reset --mixed HEAD~1",
        "git reset --soft HEAD~1; git restore --staged :/",
        "git reset --soft HEAD~1; git reset -- ../lib/b; git rm --cached ../lib/new",
    ],
)
def test_a_commit_that_changed_the_rest_can_be_undone(world, monorepo, undo):
    script = "echo 2 | tee app/a lib/b lib/new; git add app lib/b lib/new; git commit -qm 2"
    on_host(world, f"{script}; git config alias.undo 'reset HEAD~1'")
    tree = on_host(world, "git rev-parse HEAD:")
    again = "git status; git diff; git add -A; git commit -m again"
    world.output(f"set -e; {undo}; {again}", cwd=monorepo)
    assert on_host(world, "git rev-parse HEAD:") == tree
    result = world.run(f"set -e; {undo}; git status -s ../lib", cwd=monorepo)
    assert (result.stdout.split()[-4:], result.stderr) == ("M ../lib/b ?? ../lib/new".split(), "")


@pytest.mark.parametrize("script", ["{switch}; git reset", "git reset; {switch}"])
def test_no_reset_makes_git_record_a_file_that_was_left_behind(world, monorepo, script):
    on_host(world, AHEAD)
    script = script.format(switch="/usr/bin/git checkout other")
    result = world.run(f"{script}; echo 2 > a; git commit -am 3", cwd=monorepo)
    assert result.returncode != 0 and "brings them up to date: lib/b" in result.stderr
    assert on_host(world, "git show other:lib/b") == "22"


@pytest.mark.parametrize(
    "setting, command",
    [
        ("alias.co 'checkout -q'", "co"),
        ("alias.co '\"checkout\" -q'", "co"),
        ("alias.checkout log", "checkout"),
        ("alias.co 'checkout -q'", "-c alias.go=co go"),
        ("diff.relative true", "checkout"),
        ("pull.rebase false", "pull -X ours ."),
        ("a.b c", "reset"),
    ],
)
def test_every_spelling_is_refused_like_its_command(world, monorepo, setting, command):
    on_host(world, f"{AHEAD}; git checkout -qb free; echo 2 > app/a; git commit -qam 2")
    on_host(world, f"git checkout main; git config {setting}")
    assert "nothing was done" in world.run(f"git {command} other", cwd=monorepo).stderr
    world.output(f"git {command} free", cwd=monorepo)
    assert on_host(world, "git rev-parse HEAD") == on_host(world, "git rev-parse free")


def test_a_hard_reset_is_refused_if_only_the_index_differs(world, monorepo):
    on_host(world, "echo 2 | tee app/a lib/b; git commit -qam 2")
    result = world.run("git reset -q HEAD~1; git reset --hard ORIG_HEAD", cwd=monorepo)
    assert "nothing was done" in result.stderr
    world.output("git reset ORIG_HEAD && git reset --hard", cwd=monorepo)


@pytest.mark.parametrize(
    "command",
    [
        "merge --autostash other",
        "rebase --autost other",
        "pull --rebase --autostash . other",
        "-c merge.autoStash merge other",
        "-c rebase.autoStash=yes rebase other",
        "-c rebase.autoStash=true pull --rebase . other",
    ],
)
def test_no_autostash_loses_an_edit(world, monorepo, command):
    script = "git checkout -qb other; echo 2 > app/b; git add app/b; git commit -qm 2; "
    script += "git checkout main; git commit -q --allow-empty -m 3; echo mine | tee app/a lib/b"
    on_host(world, script)
    assert "would stash changes to files" in world.run(f"git {command}", cwd=monorepo).stderr
    assert on_host(world, "cat app/a lib/b; git restore lib/b").split() == ["mine", "mine"]
    assert world.output(f"git {command} >&2 && cat a b", cwd=monorepo).split() == ["mine", "2"]


DIVERGED = """git checkout -qb other; seq 9 > app/b; git add app/b; git commit -qm b
    git branch -f main; echo 10 >> app/b; git commit -qam 2; git checkout main
    git commit -q --allow-empty -m 3; echo mine > lib/b"""


@pytest.mark.parametrize(
    "command", ["merge --no-edit", "pull --no-rebase .", "switch -m", "checkout -qm"]
)
def test_no_merge_loses_an_edit(world, monorepo, command):
    on_host(world, f"{DIVERGED}; echo mine > app/a; sed -i 1d app/b")
    before = on_host(world, "git diff HEAD; git branch")
    assert "could lose uncommitted edits" in world.run(f"git {command} other", cwd=monorepo).stderr
    assert on_host(world, "git diff HEAD; git branch") == before
    script = f"git commit -qm mine . && git {command} other >&2 && tail -n1 b"
    assert world.output(script, cwd=monorepo) == "10"


@pytest.mark.parametrize(
    "script",
    [
        "echo 2 > a; git stash push -m note a; git stash pop",
        "echo 2 > a; git add a; git stash --staged",
        "git -c rebase.autoStash=true -c pull.rebase=false pull . other",
        "echo 0 >> b; git commit -m 4 b; git merge other && exit 1; git reset --merge",
        "git reset --keep HEAD~1",
        "git reset other b",
    ],
)
def test_an_edit_in_the_read_only_rest_does_not_stop_other_commands(world, monorepo, script):
    on_host(world, DIVERGED)
    assert world.output(f"set -e; ({script}) >&2; cat ../lib/b", cwd=monorepo) == "mine"
    assert "nothing was done" in world.run("git stash -- :/", cwd=monorepo).stderr


@pytest.mark.parametrize(
    "command",
    ["rebase -i --root", "rebase -X theirs", "cherry-pick main..other", "pull --depth 5 . other"],
)
def test_a_command_is_refused_however_it_names_its_commits(world, monorepo, command):
    on_host(world, f"{AHEAD}; git branch -u other")
    assert "nothing was done" in world.run(f"git {command}", cwd=monorepo).stderr
    assert world.output("git rebase -X theirs main >&2; git status -s", cwd=monorepo) == ""


def test_a_merge_without_an_autostash_leaves_a_read_only_edit_alone(world, monorepo):
    script = "git checkout -qb other; echo 2 > app/a; git commit -qam 2; git checkout main; "
    on_host(world, script + "git config merge.autoStash true; echo mine > lib/b")
    seen = world.output("git merge -q --no-autostash other && cat a ../lib/b", cwd=monorepo)
    assert seen.split() == ["2", "mine"]


def make_branches_beside_read_only_paths(world):
    """`fixed` changes what is read-only, and `free` only what is writable."""
    make_repository(world, "mkdir -p conf/out; echo 1 | tee Makefile conf/a conf/out/a top")
    for branch, paths in ("fixed", "Makefile conf/a"), ("free", "top conf/out/a conf/out/b"):
        on_host(world, f"git switch -qc {branch} main; echo 2 | tee {paths}; git add -A")
        on_host(world, "git commit -qm 2; git switch -q main")
    world.sandbox["write"] = [str(world.workspace / "conf/out")]


@both_users
@pytest.mark.parametrize("path", ["Makefile", "conf"])
def test_no_switch_leaves_a_read_only_path_behind(world, path):
    make_branches_beside_read_only_paths(world)
    world.sandbox["read"] = [str(world.workspace / path)]
    for command in "switch fixed", "checkout -b new fixed", "switch -c new fixed", "merge fixed":
        assert "read-only in this sandbox; nothing was done" in world.run(f"git {command}").stderr
    free = "set -e; git switch -q free; cat conf/out/*; git status -s; git switch -q main"
    assert world.output(free).split() == ["2", "2"]


def test_commands_that_write_no_read_only_file_are_not_refused(world):
    make_branches_beside_read_only_paths(world)
    script = "git branch same fixed; git switch -q fixed; git commit -q --amend -m again; "
    script += "git init -q lib; git -C lib commit -q --allow-empty -m 1; git add lib; "
    on_host(world, script + "git commit -qm lib; git -C lib commit -q --allow-empty -m 2")
    world.sandbox["read"] = [str(world.workspace / name) for name in ("conf", "Makefile", "lib")]
    commands = ["git merge -q --no-edit same", "git checkout free top", "git stash -q"]
    commands += ["git switch -qC free", "git checkout -B main", "git archive same > /dev/null"]
    assert world.what_works(commands) == commands


def test_no_switch_adds_a_file_to_a_hidden_folder(world):
    make_repository(world, "mkdir secrets; echo secrets > .gitignore; touch secrets/a")
    on_host(world, "git branch free; git switch -qc more; touch secrets/b; git add -f secrets/b")
    on_host(world, "git commit -qm 2; git switch -q main")
    world.sandbox["hide"] = ["secrets/"]
    allowed = ["git switch free", "git archive more | tar -t | grep secrets/b"]
    assert world.what_works(["git switch more", *allowed]) == allowed


def test_git_loses_no_hidden_file_of_a_repository_in_a_writable_folder(world):
    library = world.write(world.folder / "lib/secrets/a", "old").parent.parent
    make_repository(world)
    on_host(world, "git init -q; git add -A; git commit -qm 1", cwd=library)
    world.write(library / "secrets/a", "hunter2")
    world.sandbox.update(write=[str(library)], hide=[f"{library}/secrets"])
    script = f"cd {library}; touch b; git add -A; git commit -qm 2; cat secrets/a; git ls-files"
    assert world.output(script).split() == ["oldb", "secrets/a"]


def test_an_unchanged_hidden_file_of_a_writable_folder_shows_no_later_secret(world):
    file = world.write(world.folder / "lib/c.json", "old")
    make_repository(world)
    on_host(world, "git init -q; git add -A; git commit -qm 1", cwd=file.parent)
    world.sandbox.update(write=[str(file.parent)], hide=[str(file)])
    process = world.started(f"echo; read a; cat {file}")
    file.write_text(world.key)
    assert world.finish(process, "\n").stdout == "old"


def test_a_repository_that_the_workspace_is_no_part_of_stays_unseen(world):
    make_repository(world, "echo scratch > .gitignore; mkdir scratch")
    assert fails(world, "cat ../wire.py", cwd=world.workspace / "scratch")
    on_host(world, "cd; git init -q; mkdir app; touch app/a login; git add -A")
    assert fails(world, "cat ~/login", cwd=world.home / "app")


@both_users
def test_what_a_repository_refers_to_is_shown(world):
    make_repository(world)
    world.write_program("hooks/commit-msg", '#!/bin/sh\necho Hooked >> "$1"\n')
    on_host(world, "git clone -q --shared . ~/clone; git config --global core.hooksPath '~/hooks'")
    script = "git commit -q --allow-empty -m 2; git log --format=%B; ls -A ../../work"
    assert world.output(script, cwd=world.home / "clone").split() == "2 Hooked first .git".split()


@both_users
def test_a_sandbox_cannot_choose_what_the_next_is_shown(world):
    make_repository(world)
    on_host(world, "git init -q ~/other; echo private > ~/private; touch rules")
    on_host(world, "git config core.excludesFile rules; touch .env")
    world.output("echo ~/other/.git/objects > .git/objects/info/alternates; ln -sf ~/private rules")
    world.output("mkdir -p .git/modules/a; cd .git/modules/a; touch HEAD; ln -s ~/other hooks")
    assert world.run("ls -A ~/other; grep -r private /run").stdout == ""


@both_users
def test_git_reads_no_file_again_after_a_switch_of_sides(world):
    make_repository(world, "for n in $(seq 20); do touch -d 2020-01-01 f$n; done")
    stale = "git diff-files --name-only"  # it compares no content
    assert world.output(f"{stale}; touch -d 2020-01-01 new; git add new") == ""
    assert on_host(world, f"{stale}; git fsck 2>&1") == ""
