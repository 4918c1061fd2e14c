"""What a large workspace costs: start and exit, git after a change of sides, and an overlay."""

import itertools
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from rig import KEYMOAT, Rig
from timing import in_turns

COMMIT = "git init -q; git config gc.auto 0; git add -A; "
COMMIT += "git -c user.name=A -c user.email=a@example.test commit -qm 0"
# Prints the milliseconds that `git status` takes.
STATUS = "a=$(date +%s%N); git status >/dev/null; echo $((($(date +%s%N) - a) / 1000))e-3"


def write_files(folder: Path, count: int, per_folder: int, text: str = "") -> None:
    for number in range(count):
        group = number // per_folder
        path = folder / f"package{group // 40}/part{group}/file{number}.txt"
        if number % per_folder == 0:
            path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{number} {text}\n" * 20)


def repository(rig: Rig) -> None:
    large, empty = rig.folder / "large-repository", rig.folder / "empty"
    empty.mkdir()
    write_files(large, 100_000, 20)
    rig.run("sh", "-ec", f"sleep 1; {COMMIT}; sync", cwd=large)
    (large / ".env").write_text("KEY=made-up\n")
    inside = [str(KEYMOAT), "run", "--policy", str(rig.folder / "policy.yaml"), "--"]
    in_turns(
        "running `true`",
        "milliseconds; target difference under 150",
        {
            "100,000 files in 5,000 folders": lambda: rig.milliseconds(*inside, "true", cwd=large),
            "an empty folder": lambda: rig.milliseconds(*inside, "true", cwd=empty),
        },
    )

    def status(*wrapper: str) -> float:
        return float(rig.run(*wrapper, "sh", "-c", STATUS, cwd=large).stdout)

    unit = "milliseconds; target ratio at most 3"
    in_turns(
        "`git status` after a change of sides",
        unit,
        {"the slower side": lambda: max(status(*inside), status()), "no change": status},
    )
    shutil.rmtree(large)


def toolchain(rig: Rig) -> None:
    home = Path(rig.env["HOME"])
    write_files(home / ".pyenv/versions", 50_000, 10)
    (home / ".pyenv/shims").mkdir()
    rig.run("sh", "-ec", "sleep 1; sync")

    def start(path: str, repeats: int = 10) -> float:
        command = ["env", f"PATH={path}", str(KEYMOAT), "run", "--", "true"]
        return rig.milliseconds(*command, repeats=repeats)

    def first_start() -> float:
        shutil.rmtree(home / ".local/state/keymoat/listings", ignore_errors=True)
        return start(with_toolchain, repeats=1)

    with_toolchain = f"{home}/.pyenv/shims:/usr/bin:/bin"
    measures: dict[str, Callable[[], float]] = {
        "the first time": first_start,
        "with its index": lambda: start(with_toolchain),
    }
    for name, measure in measures.items():
        contestants = {name: measure, "no toolchain": lambda: start("/usr/bin:/bin")}
        in_turns("running `true` with a toolchain of 5,000 folders", "milliseconds", contestants)
    shutil.rmtree(home / ".pyenv")


def overlay(rig: Rig) -> None:
    source, rounds = rig.folder / "new-files", itertools.count()
    write_files(source, 20_000, 100)
    keymoat = str(KEYMOAT)

    def fresh() -> Path:
        folder = rig.folder / f"overlaid{next(rounds)}"
        folder.mkdir()
        return folder

    def changes(action: str) -> float:
        folder = fresh()
        copy = ["--read", str(source), "--", "cp", "-r", str(source), "."]
        rig.run(keymoat, "run", "--overlay", *copy, cwd=folder)
        name = rig.run(keymoat, "changes", "list", cwd=folder).stdout.split()[-1]
        rig.run("sync", cwd=folder)
        return rig.milliseconds(keymoat, "changes", action, name, cwd=folder)

    unit = "milliseconds; target ratio at most 3"
    in_turns(
        "showing 20,000 new files",
        unit,
        {
            "changes diff": lambda: changes("diff"),
            "diff -ruN": lambda: rig.milliseconds("sh", "-c", f"! diff -ruN {fresh()} {source}"),
        },
    )
    in_turns(
        "applying 20,000 new files",
        unit,
        {
            "changes apply": lambda: changes("apply"),
            "cp -a": lambda: rig.milliseconds("cp", "-a", str(source), ".", cwd=fresh()),
        },
    )


# Prints for how many milliseconds the secret could be read, twenty times.
POLL = """
import time
for _ in range(20):
    print(flush=True)
    seen = []
    until = time.perf_counter() + 0.2
    while time.perf_counter() < until:
        if "hunter2" in open(".env").read():
            seen.append(time.perf_counter())
    print((seen[-1] - seen[0]) * 1e3 if seen else 0, flush=True)
"""


def covers(rig: Rig) -> None:
    folder = rig.folder / "covered"
    folder.mkdir()
    (folder / ".env").write_text("SECRET=hunter2\n")
    command = [str(KEYMOAT), "run", "--", "python3", "-c", POLL]
    windows = []
    with subprocess.Popen(
        command, cwd=folder, env=rig.env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:
        assert process.stdout
        while process.stdout.readline():
            time.sleep(0.05)
            rig.run("sed", "-i", "", ".env", cwd=folder)
            windows.append(float(process.stdout.readline()))
    middle, longest = statistics.median(windows), max(windows)
    print(f"a cover is off after `sed -i` (milliseconds): median {middle:.1f}, most {longest:.1f}")
