"""An overlaid workspace, and `keymoat changes`."""

import os

import pytest
from clients import use_reftables
from isolation import both_users
from repositories import make_repository, on_host


@pytest.fixture
def project(world):
    world.sandbox["workspace"] = "overlay"
    for path in ("edit", "gone", "tree/a", "tree/deep/b", "remade/old", "remade/same", "shape/x"):
        world.write(path, "old\n")
    return world


def snapshot(folder):
    def content(path):
        return os.readlink(path) if path.is_symlink() else path.is_file() and path.read_text()

    return {str(path.relative_to(folder)): content(path) for path in folder.rglob("*")}


def changes(world, action, *flags):
    (run,) = world.keymoat("changes", "list").stdout.split()
    return world.keymoat("changes", action, run, *flags)


def test_diff_then_apply(project):
    before = snapshot(project.workspace)
    result = project.run(
        """set -e
        echo new > edit; rm gone; rm -r tree remade shape; mkdir remade; echo old > remade/same
        echo file > shape; mkdir -p a/b; printf '\\033[2J\\n' > a/b/run; chmod 755 a/b/run
        ln -s /etc link; mkfifo fifo; touch wire.py .envrc
    """
    )
    assert result.returncode == 0 and "keymoat changes diff" in result.stderr
    assert snapshot(project.workspace) == before
    diff = changes(project, "diff").stdout
    assert "-old\n+new\n" in diff and "deleted  tree/deep/b" in diff and "+\\x1b[2J" in diff
    assert ".envrc (tools on the host run this)" in diff
    assert project.keymoat("changes", "diff").stdout == diff
    assert "wire.py" not in diff and "remade/same" not in diff
    assert changes(project, "apply").returncode == 0
    assert snapshot(project.workspace) == {
        "wire.py": before["wire.py"],
        "edit": "new\n",
        "remade": False,
        "remade/same": "old\n",
        "shape": "file\n",
        "a": False,
        "a/b": False,
        "a/b/run": "\x1b[2J\n",
        "link": "/etc",
        ".envrc": "",
    }
    made = (project.workspace / "a/b/run").stat()
    assert (made.st_mode & 0o7777, made.st_uid) == (0o755, project.workspace.stat().st_uid)
    assert project.keymoat("changes", "list").stdout == ""


def test_discard_whatever_was_made(project):
    before = snapshot(project.workspace)
    project.python(
        """
        for _ in range(300):
            os.mkdir('n' * 30); os.chdir('n' * 30)
        os.chmod('..', 0)
    """
    )
    assert "4 KiB" in changes(project, "apply").stderr
    assert changes(project, "discard").returncode == 0
    assert project.keymoat("changes", "list").stdout == ""
    assert set(snapshot(project.workspace)) == {*before, "probe.py"}


def test_what_also_changed_on_the_host_is_a_conflict(project):
    project.output("for f in edit both fine remade/old; do echo inside > $f; done; rm -r gone tree")
    for path in ("edit", "both", "gone", "tree/added"):
        project.write(path, "host\n")
    (project.workspace / "remade/old").unlink()
    for _ in "twice":
        result = changes(project, "apply")
        assert result.returncode == 1 and result.stdout.count("conflict") == 5
    after = snapshot(project.workspace)
    assert [after[path] for path in ("edit", "both", "gone", "tree/added")] == ["host\n"] * 4
    assert after["fine"] == "inside\n" and "remade/old" not in after and "tree/a" not in after


def test_a_folders_new_mode_is_carried_over_and_the_hosts_is_kept(project):
    folders = [project.workspace / name for name in ("tree", "tree/deep", "remade", "shape")]
    for folder, mode in zip(folders, (0o755, 0o555, 0o755, 0o755)):
        folder.chmod(mode)
    project.output(
        """set -e; chmod 750 tree/deep; rm tree/deep/b; echo new > tree/a; chmod 0 tree
        echo new > remade/old; chmod 700 shape"""
    )
    for folder in folders[2:]:
        folder.chmod(0o770)
    diff = changes(project, "diff").stdout
    assert "modified tree/ (mode 500)\n" in diff and "remade/ " not in diff
    assert "modified shape/ (mode 700) (conflict" in diff
    for flags, status, modes in (
        ([], 1, [0o755, 0o750, 0o770, 0o770]),
        (["--overwrite", "shape"], 0, [0o500, 0o750, 0o770, 0o700]),
    ):
        assert changes(project, "apply", *flags).returncode == status
        assert [folder.stat().st_mode & 0o777 for folder in folders] == modes
    after = snapshot(project.workspace)
    assert after["tree/a"] == "new\n" and "tree/deep/b" not in after


def test_links_are_never_followed(project):
    outside = project.write("../outside/target", "private\n").parent
    (project.workspace / "was_link").symlink_to(outside)
    project.output(
        f"""set -e
        ln -sf {outside}/target edit; rm was_link; mkdir was_link
        echo x > was_link/target; echo x > tree/deep/target
    """
    )
    (project.workspace / "tree/deep").rename(project.workspace / "moved")
    (project.workspace / "tree/deep").symlink_to(outside)
    assert "private" not in changes(project, "diff").stdout
    assert changes(project, "apply").returncode == 1
    assert snapshot(outside) == {"target": "private\n"}
    assert (project.workspace / "was_link/target").read_text() == "x\n"


def test_secrets_stay_hidden_and_a_live_run_is_locked(project):
    project.write("conf/.key", project.key)
    project.credential["from"] = "file:work/conf/.key"
    process = project.start("touch conf/new; wc -c < conf/.key; read line")
    assert process.stdout.readline() == "0\n"
    assert "has not ended" in changes(project, "discard").stderr
    assert not (project.workspace / "conf/new").exists()


def test_nothing_is_kept_when_nothing_changed(world):
    assert world.run("cat wire.py", flags=["--overlay"]).stderr == ""
    assert world.keymoat("changes", "list").stdout == ""
    assert world.keymoat("changes", "discard", "../audit").returncode == 2


def test_a_git_folder_is_applied_whole_or_not_at_all(project):
    for name in ("index", "refs/heads/main"):
        project.write(f".git/{name}", "old\n")
    project.output("rm .git/refs/heads/main; echo new > .git/index; truncate -s 1G sparse")
    project.write(".git/index", "host\n")
    assert changes(project, "apply").returncode == 1
    assert (project.workspace / ".git/refs/heads/main").exists()
    sparse = (project.workspace / "sparse").stat()
    assert (sparse.st_size, sparse.st_blocks) == (1 << 30, 0)
    assert changes(project, "apply", "--overwrite", "index").returncode == 2
    assert changes(project, "apply", "--overwrite", ".git/").returncode == 0
    assert not (project.workspace / ".git/refs/heads/main").exists()


def test_a_workspace_that_became_a_link_is_not_written(project):
    project.output("echo new > fresh")
    project.workspace.rename(project.folder / "other")
    project.workspace.symlink_to("other")
    assert changes(project, "apply").returncode == 2
    assert not (project.folder / "other/fresh").exists()


@pytest.mark.parametrize("conflicting, order", [("new/name", "deleted"), ("old/name", "added")])
def test_a_rename_is_applied_whole_or_not_at_all(project, conflicting, order):
    text = "".join(f"line {number}\n" for number in range(20))
    project.write("old/name", text)
    project.output("mkdir new; mv old/name new; echo edited >> new/name; rmdir old; rm gone")
    project.write(conflicting, "host\n" + text * (order == "added"))
    before = snapshot(project.workspace)
    assert changes(project, "apply").returncode == 1
    after = snapshot(project.workspace)
    assert [after.get(path) for path in ("old/name", "new/name", "gone")] == [
        before.get("old/name"),
        before.get("new/name"),
        None,
    ]
    assert changes(project, "apply", "--overwrite", conflicting).returncode == 0
    after = snapshot(project.workspace)
    assert "old" not in after and after["new/name"] == text + "edited\n"


def test_a_file_is_not_replaced_while_its_old_content_has_no_place(project):
    project.output("mv edit rotated; echo new > edit")
    project.write("rotated", "host\n")
    assert changes(project, "apply").returncode == 1
    assert (project.workspace / "edit").read_text() == "old\n"


def test_nothing_is_deleted_when_a_write_fails(project):
    project.output("mv gone tree/deep/moved")
    (project.workspace / "tree/deep").rename(project.workspace / "away")
    (project.workspace / "tree/deep").symlink_to("../away")
    assert changes(project, "apply").returncode == 1
    assert (project.workspace / "gone").exists()


@pytest.mark.parametrize(
    "inside, outside, status",
    [
        ("git commit -qam 2", "touch gone; git status", 0),
        ("touch gone; git status", "echo host > tree/a; git commit -qam 2", 0),
        ("git commit -qam 2", "echo host > tree/a; git add tree", 1),
    ],
)
def test_only_what_is_staged_makes_the_index_a_conflict(project, inside, outside, status):
    make_repository(project)
    project.output(f"echo new > edit; {inside}")
    on_host(project, outside)
    assert changes(project, "apply").returncode == status
    assert on_host(project, "git rev-list --count HEAD") == str(2 - status)


BRANCHES = ["", "git gc -q", "git switch -qc topic/one; git gc -q", "git switch -q --detach"]
BRANCHES.append("git rev-parse --show-ref-format | grep -x reftable")
HOST_COMMITS = "echo host > new; git add new; git commit -qm host"


def start_on(project, branch):
    if "reftable" in branch:
        use_reftables(project)
    make_repository(project)
    on_host(project, branch)


@both_users
@pytest.mark.parametrize("branch", BRANCHES)
def test_no_commit_undoes_one_that_the_host_made_during_the_run(project, branch):
    start_on(project, branch)
    commit = "echo new > edit; git commit -qam 2; git log --format=%s; "
    commit += "git show --name-only --diff-filter=DM --format="
    process = project.started(f"echo; read a; {commit}")
    on_host(project, HOST_COMMITS)
    assert project.finish(process, "\n").stdout.split() == ["2", "first", "edit"]
    assert changes(project, "apply").returncode == 1
    assert on_host(project, "git log --format=%s; cat edit").split() == ["host", "first", "new"]


@both_users
@pytest.mark.parametrize("branch", BRANCHES)
def test_a_branch_is_a_change_only_if_the_sandbox_moved_it(project, branch):
    start_on(project, branch)
    assert project.run("git status -s").stderr == ""
    assert project.keymoat("changes", "list").stdout == ""
    project.output("echo new > edit; git add edit")
    on_host(project, "git commit -q --allow-empty -m host")
    assert changes(project, "apply").returncode == 0
    project.output("git commit -qm inside; git gc -q")
    assert changes(project, "apply").returncode == 0
    assert on_host(project, "git log --format=%s").split() == ["inside", "host", "first"]


@both_users
@pytest.mark.parametrize("branch", BRANCHES)
def test_a_commit_of_the_host_is_not_staged_inside(project, branch):
    start_on(project, branch)
    process = project.started("echo; read a; git status -s")
    on_host(project, HOST_COMMITS)
    assert project.finish(process, "\n").stdout == "?? new\n"
    assert project.keymoat("changes", "list").stdout == ""


@pytest.mark.parametrize("branch", BRANCHES)
def test_the_sandboxs_side_of_a_git_conflict_is_whole(project, branch):
    start_on(project, branch)
    project.output("echo new > edit; git commit -qam inside")
    on_host(project, f"{HOST_COMMITS}; git pack-refs --all")
    assert changes(project, "apply", "--overwrite", ".git").returncode == 0
    assert on_host(project, "git log --format=%s").split() == ["inside", "first"]


@pytest.mark.parametrize("name", ["main", "other"])
@pytest.mark.parametrize("host_moves_it", [True, False])
def test_a_packed_branch_conflicts_only_if_the_host_moved_it(project, name, host_moves_it):
    make_repository(project)
    on_host(project, "git branch other; git pack-refs --all; rm -r .git/logs")
    on_host(project, "git config core.logAllRefUpdates false")
    move = "git update-ref refs/heads/{} $(git commit-tree -m {} -p HEAD HEAD:)"
    project.output(move.format(name, "inside") + f"; touch -d @0 .git/refs/heads/{name}")
    if host_moves_it:
        on_host(project, move.format(name, "host") + "; git pack-refs --all")
    assert changes(project, "apply").returncode == host_moves_it
    subject = on_host(project, f"git log -1 --format=%s {name}")
    assert subject == ("host" if host_moves_it else "inside")


@pytest.mark.parametrize("branch", BRANCHES[:2])
@pytest.mark.parametrize(
    "script",
    [
        "git branch -M main",
        "git branch -m other; git branch -m main",
        "git commit --allow-empty -m 2; git gc; git reset --hard HEAD~1",
    ],
)
def test_a_branch_that_came_back_to_where_it_was_stays_there(project, branch, script):
    start_on(project, branch)
    project.output(script)
    assert changes(project, "apply").returncode == 0
    assert on_host(project, "git log --format=%s main") == "first"


def test_packing_a_branch_on_the_host_is_no_conflict(project):
    make_repository(project)
    project.output("echo new > edit; git commit -qam inside")
    on_host(project, "git pack-refs --all")
    assert changes(project, "apply").returncode == 0
    assert on_host(project, "git log --format=%s").split() == ["inside", "first"]


def test_the_difference_is_a_patch_for_many_files_of_each_kind(project):
    for number in range(120):
        project.write(f"many/{number}", f"first\n{number}\nlast")
    on_host(project, "cp -a . ../twin")
    project.output("sed -i s/first/new/ many/*; printf 'a\\n\\nb' > added; rm gone")
    project.write("../patch", changes(project, "diff").stdout)
    assert changes(project, "apply").returncode == 0
    on_host(project, "cd ../twin; git apply ../patch; find . -empty -delete; diff -r . ../work")


def test_a_binary_file_is_not_shown(project):
    project.output("printf 'a\\0' | tee edit > added; echo new > gone")
    diff = changes(project, "diff").stdout
    assert diff.count("Binary files") == 2 and "+++ b/gone\n@@ -1 +1 @@\n-old\n+new\n" in diff
