"""Benchmarks of `keymoat serve`. Those that look into its processes need root."""

import base64
import contextlib
import http.client
import json
import os
import re
import signal
import socket
import ssl
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from rig import KEYMOAT, Rig, cpu_seconds_by_thread
from rules import HOST
from timing import timed

Json = dict[str, Any]


class Control(http.client.HTTPConnection):
    def __init__(self, path: Path) -> None:
        super().__init__("keymoat")
        self.path = path

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(60)
        self.sock.connect(str(self.path))


class Grant:
    def __init__(self, env: dict[str, str]) -> None:
        self.env = env
        url = urlsplit(env["HTTPS_PROXY"])
        self.port = url.port
        login = unquote(f"{url.username}:{url.password}")
        self.login = "Basic " + base64.b64encode(login.encode()).decode()

    def trust(self) -> ssl.SSLContext:
        context = ssl.create_default_context(cafile=self.env["NODE_EXTRA_CA_CERTS"])
        # A system's own choice may cost several times as much, and Python 3.11 cannot name X25519.
        context.set_ecdh_curve("prime256v1")
        return context

    def connection(self, trust: ssl.SSLContext, host: str = HOST) -> http.client.HTTPSConnection:
        made = http.client.HTTPSConnection("127.0.0.1", self.port, timeout=30, context=trust)
        made.set_tunnel(host, 443, {"Proxy-Authorization": self.login})
        return made

    def fetch(self, connection: http.client.HTTPSConnection) -> None:
        connection.request("GET", "/small", headers={"Authorization": f"Bearer {self.env['KEY']}"})
        reply = connection.getresponse()
        body = reply.read()
        if reply.status != 200:
            raise SystemExit(f"a request got {reply.status}: {body.decode()}")


class Server:
    def __init__(self, pid: int, control: Control) -> None:
        self.pid, self.control = pid, control

    def call(self, method: str, path: str, fields: Json | None = None) -> Json:
        """The last JSON value of the answer."""
        self.control.request(method, path, None if fields is None else json.dumps(fields).encode())
        reply = self.control.getresponse()
        body = reply.read().decode()
        if reply.status >= 300:
            raise SystemExit(f"{method} {path} got {reply.status}: {body}")
        return dict(json.loads(body.splitlines()[-1]))

    def grant(self, task: str = "default") -> Grant:
        return Grant(self.call("POST", "/v1/grants", {"task": task})["env"])

    def create(self, task: str = "default") -> str:
        return str(self.call("POST", "/v1/sandboxes", {"task": task})["id"])

    def run_true(self, sandbox: str) -> None:
        last = self.call("POST", f"/v1/sandboxes/{sandbox}/exec", {"command": ["true"]})
        if last.get("exit") != 0:
            raise SystemExit(f"`true` ended with {last}")

    def remove(self, sandbox: str) -> None:
        self.call("DELETE", f"/v1/sandboxes/{sandbox}")

    def resident_mib(self) -> float:
        return mib_in(f"/proc/{self.pid}/status", "VmRSS")


@contextlib.contextmanager
def serving(rig: Rig, *flags: str, **tasks: Json) -> Iterator[Server]:
    """A server with the rig's task, and others that add these settings to it."""
    usual = rig.policy["tasks"]["default"]
    variants = {"default": usual} | {name: usual | settings for name, settings in tasks.items()}
    policy = rig.folder / "serve.yaml"
    policy.write_text(json.dumps(rig.policy | {"tasks": variants}))
    with tempfile.TemporaryDirectory(dir=rig.folder) as name:
        folder = Path(name)
        log, control = folder / "stderr", Control(folder / "control")
        places = [f"--policy={policy}", f"--control={control.path}"]
        if not any(flag.startswith("--state=") for flag in flags):
            places.append(f"--state={folder}/state")
        command = [str(KEYMOAT), "serve", *places, "--listen=127.0.0.1:0", *flags]
        with log.open("w") as errors:
            process = subprocess.Popen(command, cwd=rig.work, env=rig.env, stderr=errors)
        try:
            deadline = time.monotonic() + 20
            while "keymoat: serving" not in log.read_text():
                if process.poll() is not None or time.monotonic() > deadline:
                    raise SystemExit(f"keymoat did not start:\n{log.read_text()}")
                time.sleep(0.02)
            yield Server(process.pid, control)
        finally:
            control.close()
            process.terminate()
            process.wait()


def family(pid: int) -> list[int]:
    threads = Path(f"/proc/{pid}/task").iterdir()
    children = [child for each in threads for child in (each / "children").read_text().split()]
    return [pid, *(member for child in children for member in family(int(child)))]


def mib_in(file: str, *fields: str) -> float:
    lines = (line.partition(":") for line in Path(file).read_text().splitlines())
    return sum(int(value.split()[0]) for name, _, value in lines if name in fields) / 1024


def proportional_mib(top: int) -> float:
    """Of a process and all its descendants. A page that N processes share counts 1/N each."""
    total = 0.0
    for pid in family(top):
        with contextlib.suppress(ProcessLookupError):  # a guard with no workspace ends early
            total += mib_in(f"/proc/{pid}/smaps_rollup", "Pss")
    return total


def kernel_mib() -> float:
    """The whole machine's, so other work disturbs it."""
    return mib_in("/proc/meminfo", "Slab", "KernelStack", "PageTables", "Percpu")


def spread(times: list[float]) -> str:
    cuts = statistics.quantiles(times, n=100, method="inclusive")
    return f"p50 {cuts[49]:.2f}, p99 {cuts[98]:.2f}"


def report(title: str, unit: str, figures: str) -> None:
    print(f"{title} ({unit}): {figures}", flush=True)


def is_root(benchmark: str) -> bool:
    if os.geteuid() != 0:
        print(f"{benchmark}: skipped, since only root may look into keymoat's processes")
    return os.geteuid() == 0


def sandboxes(rig: Rig, count: int = 200) -> None:
    if not is_root("sandboxes"):
        return
    with serving(rig) as server:
        empty, kernel = proportional_mib(server.pid), kernel_mib()
        live: list[str] = []
        cold = timed(lambda: live.append(server.create()), count)
        turns = iter(live * 5)
        execs = timed(lambda: server.run_true(next(turns)), 5 * count)
        full, kernel = proportional_mib(server.pid), kernel_mib() - kernel
        report(
            f"{count} live sandboxes",
            "MiB each; target under 3",
            f"PSS {full / count:.2f}, or {(full - empty) / count:.2f} without the idle server's;"
            f" kernel memory about {kernel / count:.2f} more",
        )
        report("exec of `true` in them", "milliseconds; target under 10", spread(execs))
    with serving(rig, pooled={"sandbox": {"warm": 2}}) as server:
        warm = timed(lambda: server.create("pooled"), 30, pause=0.2)  # for the pool to fill again
    report("creating a sandbox", "milliseconds", f"cold {spread(cold)}; warm {spread(warm)}")


def grants(rig: Rig, count: int = 10_000) -> None:
    with serving(rig) as server:
        first = server.grant()
        trust = first.trust()

        def use(grant: Grant) -> None:
            with contextlib.closing(grant.connection(trust)) as connection:
                grant.fetch(connection)

        use(first)
        memory = [server.resident_mib()]
        issued: list[Grant] = []
        issuing = timed(lambda: issued.append(server.grant()), count)
        memory.append(server.resident_mib())
        using = timed(lambda: use(issued.pop()), count)
        memory.append(server.resident_mib())
    for title, times in (("issuing", issuing), ("a P-256 handshake and a request by", using)):
        total = f"{sum(times) / 1e3:.1f} s in all"
        report(f"{title} {count:,} grants", "milliseconds", f"{spread(times)}; {total}")
    report("the server", "MiB RSS", "before {:.1f}, issued {:.1f}, used {:.1f}".format(*memory))


@contextlib.contextmanager
def flood(
    rig: Rig, grant: Grant, answered: list[float], host: str, script: str, connections: int
) -> Iterator[None]:
    """wrk cannot tunnel, so this is plain HTTP. Appends the allowed and refused per second."""
    (rig.folder / "flood.lua").write_text(script)
    command = ["wrk", "-t1", f"-c{connections}", "-d120s", "--timeout=30s", "-s", "flood.lua"]
    command += ["-H", f"Host: {host}", "-H", f"Proxy-Authorization: {grant.login}"]
    command.append(f"http://127.0.0.1:{grant.port}")
    with subprocess.Popen(
        command, cwd=rig.folder, env=rig.env, text=True, stdout=subprocess.PIPE
    ) as process:
        started = time.perf_counter()
        try:
            time.sleep(1)
            yield
        finally:
            process.send_signal(signal.SIGINT)  # at which wrk reports and exits
            seconds = time.perf_counter() - started
        output = process.communicate()[0]
    total, refused = (
        int(found[1]) if (found := re.search(pattern, output)) else 0
        for pattern in (r"(\d+) requests in", r"Non-2xx.*: (\d+)")
    )
    if total == refused:
        raise SystemExit(f"the flood did not get through:\n{output}")
    answered += [(total - refused) / seconds, refused / seconds]


def tenants(rig: Rig) -> None:
    (rig.folder / "public").write_bytes(b"x" * 1024)
    script = 'wrk.path = "http://free.bench.test/public"'
    with serving(rig, limited={"quota": {"rate": "200/s"}}) as server:
        quiet = server.grant()
        connection = quiet.connection(quiet.trust())
        quiet.fetch(connection)

        def latency() -> str:
            return spread(timed(lambda: quiet.fetch(connection), 1000, pause=0.005))

        report("a quiet tenant's request, alone", "milliseconds", latency())
        for task, quota in (("default", "no rate quota"), ("limited", "a quota of 200/s")):
            answered: list[float] = []
            with flood(rig, server.grant(task), answered, "free.bench.test", script, 64):
                figures = latency()
            figures += "; the flood had {:.0f}/s allowed, {:.0f}/s refused".format(*answered)
            report(f"beside 64 flooding connections with {quota}", "milliseconds", figures)
        connection.close()


def threads(rig: Rig, count: int = 40_000) -> None:
    for number in (1, 2):
        with serving(rig, f"--threads={number}") as server:
            env = server.grant().env
            command = "curl -f --http1.1 --parallel --parallel-immediate --parallel-max 16".split()
            command += ["--curves", "X25519", "--no-progress-meter"]
            command += ["-H", f"Authorization: Bearer {env['KEY']}"]
            command.append(f"https://api.bench.test/small?[1-{count}]")
            before = cpu_seconds_by_thread(server.pid)
            subprocess.run(command, env=rig.env | env, stdout=subprocess.DEVNULL, check=True)
            after = cpu_seconds_by_thread(server.pid)
        used = sorted((after[name] - before.get(name, 0) for name in after), reverse=True)
        shares = ", ".join(f"{each / sum(used):.0%}" for each in used if each > sum(used) / 100)
        figures = f"{count / sum(used):.0f}; shares of the threads: {shares}"
        report(f"--threads {number}", "requests per CPU-second", figures)


def holdings(server: Server) -> dict[str, float]:
    time.sleep(1)  # a removed sandbox's processes take a moment to go
    members = family(server.pid)
    mounts = {Path(f"/proc/{pid}/mountinfo").read_text() for pid in members}
    groups = Path("/sys/fs/cgroup").rglob("keymoat-*")
    return {
        "descriptors": sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in members),
        "mounts": sum(table.count("\n") for table in mounts),
        "cgroups": sum(re.split("[-.]", group.name)[1] == str(server.pid) for group in groups),
        "processes": len(members),
        "threads": len(os.listdir(f"/proc/{server.pid}/task")),
        "MiB RSS": round(server.resident_mib(), 1),
    }


def cycles(rig: Rig, count: int = 1000) -> None:
    if not is_root("cycles"):
        return
    caps = {"sandbox": {"limits": {"memory": "256MiB", "processes": 64}}}
    with serving(rig, capped=caps) as server:

        def cycle() -> None:
            sandbox = server.create("capped")
            server.run_true(sandbox)
            server.remove(sandbox)

        timed(cycle, 50)
        before = holdings(server)
        times = timed(cycle, count)
        after = holdings(server)
    report("create with caps, exec and remove", "milliseconds", spread(times))
    figures = ", ".join(f"{name} {before[name]} -> {after[name]}" for name in before)
    report(f"{count:,} such cycles", "before -> after", figures)
