"""Reading and writing are gates of their own: scopes, hidden files, git, and a kept home."""

import os

import pytest
from repositories import on_host

COMMIT = "git -c user.name=A -c user.email=a@example.test commit -q"


def test_a_read_only_workspace_with_one_writable_folder(world):
    world.write("out/old", "")
    world.write("../extra/old", "")
    world.sandbox.update(workspace="read", write=["work/out", "extra"])
    attempts = ["touch new", "rm wire.py", "touch out/new", "touch ../extra/new", "cat wire.py"]
    assert world.what_works(attempts) == attempts[2:]
    assert (world.folder / "extra/new").exists()


def test_hidden_files(world):
    for path in ("secrets/a", "keys/a.pem", "keys/a.txt", ".env", ".env.local"):
        world.write(path, "private")
    world.sandbox["hide"] = ["secrets/", "keys/*.pem", "absent"]
    search = "mv keys k 2>&-; grep -rl private . | sort"
    assert world.output(search) == "./keys/a.txt"
    assert world.output(search, flags=["--read", ".env"]).split() == ["./.env", "./keys/a.txt"]
    assert not (world.workspace / "absent").exists()


def test_hide_reads_patterns_as_gitignore_does(world):
    hidden = ["a.pem", "x/y/b.pem", "x/secrets/c", "top", "d/e/f/key", "../linked/g", "../home/h"]
    hidden += ["../home/data/a/b", "whole/a/b"]
    shown = ["public.pem", "secrets", "x/top", "d/keys"]
    for path in hidden + shown:
        world.write(path, "private")
    (world.workspace / "link").symlink_to("../linked")
    world.sandbox["read"] = ["linked", "home/h", "home/data"]
    world.sandbox["hide"] = "*.pem !public.pem secrets/ /top d/**/key link/* ~/h".split()
    world.sandbox["hide"] += ["~/data/**", f"{world.workspace}/whole/**/b"]
    assert world.run("grep -ls private " + " ".join(hidden + shown)).stdout.split() == shown


def test_a_file_can_be_renamed_out_of_a_pinned_folder(world):
    for path in ("keys/a.pem", "keys/a.txt"):
        world.write(path, "")
    world.sandbox["hide"] = ["keys/*.pem"]
    assert world.python("os.rename('keys/a.txt', 'a'); print(*os.listdir('keys'))") == "a.pem"


def test_a_kept_home(world):
    world.sandbox["home"] = "~/agents/work"
    world.output("echo kept > ~/note")
    assert world.output("cat ~/note; ls ~") == "kept\nnote"
    assert (world.home / "agents/work/note").exists()
    world.sandbox["home"] = "~"
    world.refuses_to_start("home folder")


def test_a_secret_in_the_kept_home_is_masked(world):
    world.write(world.home / "agent/key", world.key)
    world.credential["from"] = "file:~/agent/key"
    world.sandbox["home"] = "~/agent"
    assert world.output("wc -c < ~/key") == "0"


@pytest.mark.parametrize("place", ["work", "tree", "work/sub"])
def test_git_commits_but_hooks_and_config_stay(world, place):
    script = f"""
        git init -q ../lib; (cd ../lib; {COMMIT} --allow-empty -m 0)
        git init -q; git -c protocol.file.allow=always submodule -q add ../lib sub
        {COMMIT} -m 1; git worktree add -q ../tree
    """
    on_host(world, script)
    folder = world.folder / place
    git = "$(git rev-parse --git-common-dir)"
    attempts = [
        f"echo x > new; git add new; {COMMIT} -m inside",
        f"mv {git}/hooks {git}/old",
        "mv .git moved",
        f"rm {git}/config",
    ]
    before = sorted(os.listdir(folder))
    assert world.what_works(attempts, cwd=folder) == attempts[:1]
    world.run("git config core.fsmonitor x; git -C sub config core.fsmonitor x", cwd=folder)
    world.output(f"echo x > {git}/hooks/pre-commit", cwd=folder)
    assert not list(world.workspace.glob(".git/**/pre-commit"))
    assert on_host(world, "grep -r fsmonitor --include config .git || true") == ""
    assert on_host(world, f"git -C {folder} log -1 --format=%s") == "inside"
    assert sorted(os.listdir(folder)) == sorted([*before, "new"])


def test_a_planted_git_pointer_shares_nothing(world):
    on_host(world, "git init -q ../other; echo 'gitdir: ../other/.git' > .git")
    result = world.run("ls ../other")
    assert result.returncode != 0 and "does not point back" in result.stderr


@pytest.mark.parametrize("login, is_hidden", [("x:ghp_madeup@", True), ("alice@", False)])
def test_a_token_in_a_remote_is_hidden_and_kept(world, login, is_hidden):
    url = f"https://{login}git.example.test/a"
    on_host(world, f"git init -q; git remote add origin {url}")
    result = world.run("git remote rename origin up; cat .git/config")
    assert "git.example.test/a" in result.stdout and (url not in result.stdout) == is_hidden
    assert ("is hidden" in result.stderr) == is_hidden and "ghp_" not in result.stderr
    assert on_host(world, "git remote get-url up") == url


def test_a_token_that_cannot_be_hidden_draws_a_warning(world):
    on_host(world, "git init -q; git config http.extraheader 'AUTHORIZATION: basic ghp_madeup'")
    result = world.run("cat .git/config")
    assert "ghp_" not in result.stdout and "holds a token" not in result.stderr
    on_host(world, "git config url.https://x:ghp_madeup@git.example.test/.insteadOf short:")
    stderr = world.run("true").stderr
    assert "holds a token" in stderr and "ghp_" not in stderr


def test_only_what_is_covered_counts_towards_the_limit(world):
    for number in range(200):
        world.write(f"../home/docs/{number}", "private")
        world.write(f"../home/notes/{number}", "private")
    world.sandbox["hide"] = ["~/docs/*", "~/notes/*"]
    world.run_through("ulimit -n 512; exec")
    assert world.output("echo started") == "started"
    for number in range(200):  # a link is covered as well as its target
        folder = world.write(f"app{number}/vars", "TOKEN=private-value-of-mine\n").parent
        (folder / ".env").symlink_to("vars")
    world.refuses_to_start("more than 384 paths")


def test_more_hidden_paths_than_the_limit_are_refused_unless_their_folder_is_hidden(world):
    (world.workspace / "pipes").mkdir()
    for number in range(20_001):
        os.mkfifo(world.workspace / f"pipes/{number}")
    world.refuses_to_start(f"hidden or read-only, such as {world.workspace}/pipes/")
    world.sandbox["hide"] = ["pipes/"]
    assert world.output("ls pipes; echo started") == "started"


def test_more_paths_are_hidden_than_a_process_may_usually_hold_open(world):
    for number in range(300):
        world.write(f"app{number}/.env", "TOKEN=private-value-of-mine\n")
        world.write(f"app{number}/secrets/file", "private")
    world.sandbox["hide"] = ["secrets/"]
    world.run_through("ulimit -Sn 256; ulimit -Hn $MOST_FILES; exec")
    world.env["MOST_FILES"] = "1024"
    script = "ulimit -n; cat */.env */secrets/* 2>&- | sort -u; echo 'echo hi' > .envrc"
    assert world.output(script).split() == ["256", "TOKEN="]
    assert not (world.workspace / ".envrc").exists()  # the guard had files left to set it aside
    world.env["MOST_FILES"] = "512"
    world.refuses_to_start("more than 384 paths")


def test_a_link_in_the_kept_home_cannot_move_the_workspace(world):
    app = world.write(world.home / "proj/app/.env", "private").parent
    world.sandbox["home"] = "kept"
    world.output("cd; mv proj old; mkdir -p x/app; ln -s x proj", cwd=app)
    world.refuses_to_start("is a link in the kept home", cwd=app)


@pytest.mark.parametrize("lock", ["chmod 0 conf", "chmod 311 conf", "chmod 0 .git"])
def test_a_folder_locked_in_one_run_lifts_no_cover_in_the_next(world, lock):
    on_host(world, "git init -q; mkdir conf; echo private > conf/a.pem")
    world.sandbox["hide"] = ["conf/*.pem"]
    assert ("made unreadable" in world.run(lock).stderr) == (world.workspace.stat().st_uid != 0)
    result = world.run("chmod 755 conf .git; cat conf/a.pem; touch .git/hooks/x")
    assert not os.path.exists(world.workspace / ".git/hooks/x")
    assert result.stdout == "" and (result.returncode != 125 or "chmod u+rx" in result.stderr)


def test_links_and_folders_that_lead_to_a_cover_are_pinned(world):
    script = """
        git init -q; git config include.path ../shared.conf; touch shared.conf check.sh
        ln -s ../../check.sh .git/hooks/pre-commit; echo private > .env.dev; ln -s .env.dev .env
        mkdir -p a/b n/m/k; touch n/m/k/f
    """
    on_host(world, script)
    world.sandbox["hide"] = ["n/m/k/f", "n"]
    attempts = ["rm .env", "grep private .env.dev", "echo > shared.conf", "echo > check.sh"]
    attempts += ["mv a moved", "ls n/m", "touch a/new"]
    assert world.what_works(attempts, flags=["--read", "a/b"]) == ["touch a/new"]


def test_a_cover_that_the_host_lifts_raises_an_alert(world):
    world.write(".env", "old")
    world.task["monitor"] = {"kill_on": ["cover-lifted"]}
    process = world.started("echo; sleep 60")
    world.write("new", "new").rename(world.workspace / ".env")
    assert world.finish(process).returncode == 137
