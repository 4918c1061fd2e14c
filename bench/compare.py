"""keymoat beside other proxies: measures them in turns, and prints a Markdown table."""

import http.client
import random
import shutil
import socketserver
import statistics
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

import events
import loads
import model_call
import probe
import proxies
from proxies import Proxy
from rig import Rig, in_background, make_rig

UPLOAD = 4 << 20
RATIOS = {
    ("keymoat", "haproxy"): "keymoat / HAProxy",
    ("keymoat", "haproxy-log"): "keymoat / HAProxy, logging",
    ("floor", "haproxy"): "Floor / HAProxy",
    ("floor", "haproxy-log"): "Floor / HAProxy, logging",
}

Figures = dict[str, float]  # by the title of their row


class Totals(NamedTuple):
    cpu: float
    connections: int  # to the origin
    requests: int


class Bench:
    """Each public method is one round of one measure."""

    def __init__(self, rig: Rig, seconds: int) -> None:
        self.seconds = seconds
        self.direct = proxies.direct(rig)
        self.origin = http.client.HTTPConnection("127.0.0.1", rig.ports["plain"], timeout=30)
        (rig.folder / "bulk").write_bytes(random.randbytes(16 << 20))
        shutil.copy(probe.__file__, rig.work)
        (rig.work / "body").write_bytes(random.randbytes(UPLOAD))
        (rig.work / "post.lua").write_text(loads.POST_BODY)
        (rig.work / "call.json").write_bytes(model_call.request())
        for name, handler in ("events", events.Handler), ("model", model_call.Handler):
            source = socketserver.UnixStreamServer(str(rig.folder / name), handler)
            rig.stack.enter_context(in_background(source))

    def _totals(self, proxy: Proxy) -> Totals:
        self.origin.request("GET", "/counts", headers={"Connection": "close"})
        _, connections, requests = self.origin.getresponse().read().splitlines()[2].split()
        return Totals(proxy.cpu_seconds(), int(connections), int(requests))

    def _microseconds(self, proxy: Proxy, load: str, answered: Callable[[str], int]) -> float:
        """CPU per request while a load is under way, so without its first handshakes or its end."""
        first = self._totals(proxy)
        proxy.shell.start(load)
        time.sleep(0.3)
        before = self._totals(proxy)
        time.sleep(self.seconds - 0.35)
        after = self._totals(proxy)
        if answered(proxy.shell.finish()) > self._totals(proxy).requests - first.requests:
            raise SystemExit(f"{proxy.title} answered requests that the origin never saw")
        # The origin also counts the request for its counts.
        requests = after.requests - before.requests - 1
        if requests < 1:
            raise SystemExit(f"{proxy.title} was too slow for rounds this short; raise --seconds")
        return 1e6 * (after.cpu - before.cpu) / requests

    def request(self, proxy: Proxy) -> Figures:
        load = loads.wrk(proxy, self.seconds, "-c16", "/small")
        cpu = self._microseconds(proxy, load, loads.wrk_requests)
        return {"CPU per keep-alive HTTP/1.1 request, µs": cpu}

    def connection(self, proxy: Proxy) -> Figures:
        load = loads.wrk(proxy, self.seconds, '-c8 -H "Connection: close"', "/small")
        before = self._totals(proxy)
        cpu = self._microseconds(proxy, load, loads.wrk_requests)
        after = self._totals(proxy)
        share = (after.connections - before.connections) / (after.requests - before.requests)
        return {
            "CPU per request on a new connection, µs": cpu,
            "Of those, with a new one to the origin too, %": round(100 * min(share, 1)),
        }

    def bulk(self, proxy: Proxy) -> Figures:
        before = proxy.cpu_seconds()
        size = loads.wrk_bytes(proxy.shell.run(loads.wrk(proxy, self.seconds, "-c2", "/bulk")))
        cpu = proxy.cpu_seconds() - before
        return {"Download, MB per CPU-second (more is better)": size / 1e6 / cpu}

    def post(self, proxy: Proxy) -> Figures:
        load = loads.wrk(proxy, self.seconds, "-c2 -s post.lua", "/upload")
        before = proxy.cpu_seconds()
        size = UPLOAD * loads.wrk_requests(proxy.shell.run(load))
        cpu = proxy.cpu_seconds() - before
        return {"Upload, MB per CPU-second (more is better)": size / 1e6 / cpu}

    def model(self, proxy: Proxy) -> Figures:
        def microseconds(query: str, count: int) -> float:
            before = proxy.cpu_seconds()
            loads.model_calls(proxy, query, count)
            return 1e6 * (proxy.cpu_seconds() - before) / count

        if not proxy.model_address:
            return {}
        return {
            "CPU per model call, events one by one, µs": microseconds("paced", self.seconds),
            "The same, events all at once, µs": microseconds("burst", 50 * self.seconds),
        }

    def http2(self, proxy: Proxy) -> Figures:
        if not proxy.http2_address:
            return {}
        load = loads.h2load(proxy, self.seconds, "-c2 -m8", "/small")
        cpu = self._microseconds(proxy, load, loads.h2load_requests)
        return {"CPU per HTTP/2 request, µs": cpu}

    def latency(self, proxy: Proxy) -> Figures:
        times = loads.probe(proxy, "/small", 2000 * self.seconds, self.seconds)
        cuts = statistics.quantiles(times, n=100, method="inclusive")
        return {"Latency, median, µs": cuts[49], "Latency, p99, µs": cuts[98]}

    def stream(self, proxy: Proxy) -> Figures:
        through, direct = (
            statistics.median(loads.probe(each, "/events", 25 * self.seconds, self.seconds))
            for each in (proxy, self.direct)
        )
        return {"First streamed event, µs later than direct": through - direct}


MEASURES: dict[str, Callable[[Bench, Proxy], Figures]] = {
    "request": Bench.request,
    "connection": Bench.connection,
    "bulk": Bench.bulk,
    "post": Bench.post,
    "model": Bench.model,
    "http2": Bench.http2,
    "latency": Bench.latency,
    "stream": Bench.stream,
}


def medians(
    bench: Bench, measure: str, running: dict[str, Proxy], rounds: int
) -> dict[str, dict[str, float]]:
    """By row, then by proxy. Each round begins with the next proxy."""
    samples: dict[str, dict[str, list[float]]] = {}
    names = [name for name, proxy in running.items() if measure in (proxy.measures or MEASURES)]
    for _ in range(rounds if names else 0):
        for name in names:
            for row, figure in MEASURES[measure](bench, running[name]).items():
                samples.setdefault(row, {}).setdefault(name, []).append(figure)
        names.append(names.pop(0))
    return {
        row: {name: statistics.median(figures) for name, figures in columns.items()}
        for row, columns in samples.items()
    }


def number(figure: float | None) -> str:
    if figure is None:
        return "–"
    return f"{figure:.1f}" if abs(figure) < 100 and figure % 1 else f"{figure:,.0f}"


def ratio(row: str, runs: list[dict[str, float]], name: str, baseline: str) -> str:
    """The least and the greatest over the runs."""
    pairs = [(figures.get(name, 0), figures.get(baseline, 0)) for figures in runs]
    if row.endswith("%") or any(min(pair) <= 0 for pair in pairs):
        return "–"
    ratios = [ours / theirs for ours, theirs in pairs]
    return " to ".join(dict.fromkeys(f"{end(ratios):.2f}" for end in (min, max)))


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def start_proxies(rig: Rig, only: list[str]) -> dict[str, Proxy]:
    proxies.prepare(rig)
    running = {}
    for name in dict.fromkeys(only or proxies.PROXIES):
        if proxies.is_installed(rig, name):
            running[name] = proxies.PROXIES[name](rig)
        elif only or name == "keymoat":
            raise SystemExit(f"{name} is not installed; bench/run installs it")
        else:
            print(f"{name} is not installed, and is left out", file=sys.stderr)
    return running


def report(measures: list[str], only: list[str], runs: int, rounds: int, seconds: int) -> None:
    """Each run has new processes. Figures are medians over the runs."""
    rows: dict[str, list[dict[str, float]]] = {}
    for _ in range(runs):
        with make_rig() as rig:
            running = start_proxies(rig, only)
            bench = Bench(rig, seconds)
            tls = {loads.negotiated(proxy) for proxy in running.values()}
            if len(tls) > 1:
                raise SystemExit(f"the proxies negotiated different TLS, which is unfair: {tls}")
            for measure in measures:
                for row, figures in medians(bench, measure, running, rounds).items():
                    rows.setdefault(row, []).append(figures)
    pairs = [pair for pair in RATIOS if set(pair) <= set(running)]
    titles = [proxy.title for proxy in running.values()] + [RATIOS[pair] for pair in pairs]
    print_row("Measure", *titles)
    print("|---|" + "--:|" * len(titles))
    for row, results in rows.items():
        columns = ([each[name] for each in results if name in each] for name in running)
        numbers = [number(statistics.median(column) if column else None) for column in columns]
        print_row(row, *numbers, *(ratio(row, results, *pair) for pair in pairs))
    print("\nTLS with the client: {}. With the origin: {}.\n".format(*tls.pop()))
