"""What a server holds at rest, and for each idle connection. As a script, this is the clients."""

import contextlib
import json
import resource
import ssl
import subprocess
import sys

import proxies
from rig import Rig
from serve import Grant, is_root, report, serving

COUNT = 10_000


def hold_connections() -> None:
    """Reads a grant's variables. Then for each number, opens that many, each with one request."""
    grant = Grant(json.loads(sys.stdin.readline()))
    trust = ssl.create_default_context(cafile=grant.env["NODE_EXTRA_CA_CERTS"])
    with contextlib.ExitStack() as stack:
        for line in sys.stdin:
            for _ in range(int(line)):
                grant.fetch(stack.enter_context(contextlib.closing(grant.connection(trust))))
            print("open", flush=True)


def measure_with(rig: Rig, group: str) -> tuple[float, float]:
    """MiB at rest, and KiB for each connection. Python 3.11 can choose X25519 only by a file."""
    settings = rig.folder / "clients.cnf"
    settings.write_text(proxies.OPENSSL.replace("X25519", group))
    env = rig.env | {"OPENSSL_CONF": str(settings)}
    command, pipe = [sys.executable, "-B", __file__], subprocess.PIPE
    with (
        serving(rig, roomy={"quota": {"connections": 2 * COUNT}}) as server,
        subprocess.Popen(command, env=env, text=True, stdin=pipe, stdout=pipe) as clients,
    ):
        assert clients.stdout
        sizes = [server.resident_mib()]
        print(json.dumps(server.grant("roomy").env), file=clients.stdin)
        for count in 1, COUNT:
            print(count, file=clients.stdin, flush=True)
            if clients.stdout.readline() != "open\n":
                raise SystemExit("the idle connections could not be opened")
            sizes.append(server.resident_mib())
    return sizes[0], 1024 * (sizes[2] - sizes[1]) / COUNT


def measure(rig: Rig) -> None:
    """OpenSSL keeps the keys of a handshake for as long as its connection, so the group matters."""
    if not is_root("idle"):
        return
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    at_rest, usual = measure_with(rig, "X25519")
    _, other = measure_with(rig, "P-256")
    report("a server at rest", "MiB resident; target under 15", f"{at_rest:.1f}")
    figures = f"X25519 {usual:.1f}, P-256 {other:.1f}"
    report(f"{COUNT} idle connections", "KiB each; target at most 16", figures)


if __name__ == "__main__":
    hold_connections()
