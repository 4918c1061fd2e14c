"""Benchmarks. Those of `run` are ratios to a baseline that is measured in turns with them."""

import argparse
import base64
import functools
import random
from collections.abc import Callable

import audit
import audit_set
import clone
import compare
import gates
import idle
import isolates
import isolation
import judge
import postgres
import rules
import serve
import snapshots
import soak
import subjects
import workspace
from loads import AUTHORIZATION, POST_BODY, wrk_requests
from proxies import PROXIES, Shell
from rig import KEY, KEYMOAT, Rig, cpu_seconds, make_rig
from timing import in_turns

# A system's own configuration may prefer a dearer group than X25519.
WRK = "env OPENSSL_CONF=/dev/null wrk -t1 -d2s --timeout 30s"
SMALL = "https://api.bench.test/small"
BULK = 16 << 20
C_FUNCTION = """
unsigned digest_%d_%d(const char* text) {
  unsigned sum = 0;
  for (size_t at = 0; at < strlen(text); ++at) sum = sum * %d + text[at];
  if (sum == 0) fprintf(stderr, "nothing in %%s", text);
  return sum;
}
"""


def through_keymoat(rig: Rig, load: str, url: str) -> float:
    """The proxy's CPU seconds per request, after one request to warm it."""
    header = AUTHORIZATION if "//api." in url else ""
    shell = Shell(rig, rig.sandboxed("exec sh"), KEY)
    with shell.process as process:
        shell.run(f"curl -sfo /dev/null {header} {url}")
        before = cpu_seconds(process.pid)
        report = shell.run(f"{load} {header} {url}")
        return (cpu_seconds(process.pid) - before) / wrk_requests(report)


def many_rules(rig: Rig) -> None:
    def among(count: int) -> float:
        rig.save_policy(rules.mix(count))
        return 1e6 * through_keymoat(rig, f"{WRK} -c16", rules.URL)

    contestants = {"100,000 rules": lambda: among(100_000), "10": lambda: among(10)}
    in_turns("keep-alive request", "CPU microseconds; target ratio at most 2", contestants)
    file = rig.folder / "policy.yaml"
    hosts = {"allow": [rules.HOST, *(f"host{number}.bench.test" for number in range(99_999))]}
    for kind, lists in ("hosts", hosts), ("mixed rules", rules.mix(100_000)):
        file.write_text(rules.as_yaml(lists))
        explain = [str(KEYMOAT), "explain", "--policy", str(file), "GET", rules.URL]
        loading = rig.milliseconds(*explain, repeats=3)
        print(f"loading 100,000 {kind} (milliseconds; target under 2000): {loading:.0f}")
    rig.save_policy()


def bulk_bodies() -> dict[str, bytes]:
    return {
        "random bytes": random.randbytes(BULK),
        "base64": base64.b64encode(random.randbytes(BULK))[:BULK],
        "JSON events": b"".join(
            b'data: {"id":"chatcmpl-%032x","delta":{"content":"some tokens"}}\n\n'
            % random.getrandbits(128)
            for _ in range(BULK // 79)
        )[:BULK],
    }


def bulk_speed(rig: Rig, load: str, path: str, with_keys: bool) -> float:
    """MB per CPU-second. In a task with no keys, nothing is searched."""
    rig.save_policy({} if with_keys else {"credentials": []})
    host = "api" if with_keys else "free"
    seconds = through_keymoat(rig, load, f"https://{host}.bench.test{path}")
    rig.save_policy()
    return BULK / 1e6 / seconds


def scrub(rig: Rig) -> None:
    speed = functools.partial(bulk_speed, rig, f"{WRK} -c2", "/large")
    for name, body in bulk_bodies().items():
        (rig.folder / "large").write_bytes(body)
        contestants = {"scrubbed": lambda: speed(True), "no keys": lambda: speed(False)}
        in_turns(f"bulk download of {name}", "MB per CPU-second", contestants)


def upload(rig: Rig) -> None:
    (rig.work / "post.lua").write_text(POST_BODY)
    speed = functools.partial(bulk_speed, rig, f"{WRK} -c2 -s post.lua", "/upload")
    for name, body in bulk_bodies().items():
        (rig.work / "body").write_bytes(body)
        contestants = {"checked for leaks": lambda: speed(True), "not": lambda: speed(False)}
        in_turns(f"bulk upload of {name}", "MB per CPU-second; target ratio 0.75", contestants)
    (rig.work / "body").unlink()


def write_c_project(rig: Rig, files: int = 40, functions: int = 10) -> None:
    headers = "".join(f"#include <{name}.h>\n" for name in ("stdio", "stdlib", "string"))
    for file in range(files):
        body = "".join(C_FUNCTION % (file, number, number + 2) for number in range(functions))
        (rig.work / f"part{file}.c").write_text(headers + body)
    (rig.work / "main.c").write_text("int main(void) { return 0; }\n")
    (rig.work / "Makefile").write_text(
        "CC = gcc\nCFLAGS = -O2\nmain: $(patsubst %.c,%.o,$(wildcard *.c))\n"
    )


def build(rig: Rig) -> None:
    """The time inside includes keymoat's start and exit, and the record of each exec."""
    write_c_project(rig)
    script = "make --silent --always-make --jobs 2"
    in_turns(
        "building a C project of 41 files",
        "milliseconds",
        {
            "inside": lambda: rig.milliseconds(*rig.sandboxed(script)),
            "outside": lambda: rig.milliseconds("sh", "-c", script),
        },
    )


def start(rig: Rig) -> None:
    keymoat = [str(KEYMOAT), "run", "--", "true"]
    bubblewrap = "bwrap --unshare-all --ro-bind / / --dev /dev --proc /proc --tmpfs /tmp true"
    in_turns(
        "running `true`",
        "milliseconds",
        {
            "keymoat": lambda: rig.milliseconds(*keymoat, repeats=20),
            "bubblewrap": lambda: rig.milliseconds(*bubblewrap.split(), repeats=20),
            "loading keymoat alone": lambda: rig.milliseconds(*keymoat[:2], "--help", repeats=20),
        },
    )
    fetch, idle = rig.sandboxed(f"curl -sf {AUTHORIZATION} {SMALL}"), rig.sandboxed("curl -V")
    in_turns(
        "running curl",
        "milliseconds",
        {
            "with one request": lambda: rig.milliseconds(*fetch, repeats=10),
            "with none": lambda: rig.milliseconds(*idle, repeats=10),
        },
    )


BENCHMARKS: dict[str, Callable[[Rig], None]] = {
    "rules": many_rules,
    "idle": idle.measure,
    "judge": lambda rig: judge.report(rig, lambda: through_keymoat(rig, f"{WRK} -c16", SMALL)),
    "scrub": scrub,
    "upload": upload,
    "start": start,
    "repository": workspace.repository,
    "toolchain": workspace.toolchain,
    "overlay": workspace.overlay,
    "covers": workspace.covers,
    "build": build,
    "sandboxes": serve.sandboxes,
    "grants": serve.grants,
    "subjects": subjects.measure,
    "snapshots": snapshots.measure,
    "tenants": serve.tenants,
    "ssh": clone.over_ssh,
    "git": clone.over_https,
    "gates": gates.measure,
    "postgres": postgres.measure,
    "threads": serve.threads,
    "cycles": serve.cycles,
    "audit": audit.measure,
    "audit-set": audit_set.measure,
    "isolation": isolation.measure,
    "isolates": isolates.measure,
    "soak": soak.measure,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench/run",
        epilog=f"The benchmarks are: compare, {', '.join(BENCHMARKS)}."
        f" The measures of compare are: {', '.join(compare.MEASURES)}.",
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="a benchmark or a measure")
    group = parser.add_argument_group("options of compare")
    group.add_argument("--only", metavar="PROXY,...", help=f"some of {', '.join(PROXIES)}")
    group.add_argument("--runs", type=int, default=1, help="each with new processes; default: 1")
    group.add_argument("--rounds", type=int, default=7, help="default: %(default)s")
    group.add_argument("--seconds", type=int, default=1, help="of a load; default: %(default)s")
    arguments = parser.parse_intermixed_args()
    arguments.only = arguments.only.lower().split(",") if arguments.only else []
    if not set(arguments.names) <= {"compare", *compare.MEASURES, *BENCHMARKS}:
        parser.error(f"unknown name. {parser.epilog}")
    if not set(arguments.only) <= set(PROXIES):
        parser.error(f"the proxies are: {', '.join(PROXIES)}")
    if min(arguments.runs, arguments.rounds, arguments.seconds) < 1:
        parser.error("--runs, --rounds and --seconds must be at least 1")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    names = arguments.names or ["compare", *(name for name in BENCHMARKS if name != "soak")]
    measures = [name for name in compare.MEASURES if name in names]
    if measures or "compare" in names:
        chosen = measures or list(compare.MEASURES)
        compare.report(chosen, arguments.only, arguments.runs, arguments.rounds, arguments.seconds)
    if others := [BENCHMARKS[name] for name in names if name in BENCHMARKS]:
        print("TLS 1.3, X25519, AES-128-GCM and P-256 certificates on both sides")
        with make_rig() as rig:
            for benchmark in others:
                benchmark(rig)


if __name__ == "__main__":
    main()
