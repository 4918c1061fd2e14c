"""Starts each proxy of the comparison in front of the rig's origin, all set up alike."""

import contextlib
import dataclasses
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import model_call
from rig import BUILD, KEY, KEYMOAT, Rig, cpu_seconds, free_port
from serve import family
from tunnel import tunnel

HOST, HTTP2_HOST = "api.bench.test", "h2.bench.test"
FLOOR = BUILD / "floor"
MITMDUMP = BUILD / "mitmproxy/bin/mitmdump"

# For clients and proxies. Without tickets, TLS 1.3 cannot resume a session.
OPENSSL = """openssl_conf = init
[init]
ssl_conf = ssl
[ssl]
system_default = tls
[tls]
MinProtocol = TLSv1.3
Groups = X25519
Ciphersuites = TLS_AES_128_GCM_SHA256
NumTickets = 0
"""

HAPROXY = """global
  nbthread 1
  maxconn 1000
  tune.ssl.cachesize 0
defaults
  {logging}
  mode {mode}
  timeout connect 5s
  timeout client 30s
  timeout server 30s
  http-reuse always
"""
HAPROXY_LOGGING = "log stdout format raw local0\n  option httplog"
HAPROXY_KEY_RULE = f'http-request set-header Authorization "Bearer {KEY}"'
HAPROXY_LISTENER = """listen {host}
  bind 127.0.0.1:{port} ssl crt both.pem alpn {alpn}
  {rule}
  server origin 127.0.0.1:{origin} ssl verify required ca-file cert.pem sni str({host}) alpn {alpn}
"""

# Bumping at the first step lets Squid pool its connections to the origin, which peeking does not.
SQUID = """http_port 127.0.0.1:{port} ssl-bump tls-cert={folder}/ca.pem
sslcrtd_program /usr/lib/squid/security_file_certgen
sslcrtd_children 1 startup=1
sslproxy_session_cache_size 0
ssl_bump bump all
tls_outgoing_options cafile={folder}/cert.pem default-ca=off
acl origin dstdomain -n {host}
http_access allow origin
http_access deny all
request_header_access Authorization deny all
request_header_replace Authorization Bearer {key}
cache deny all
cache_mem 0
access_log none
cache_log /dev/null
pid_filename none
netdb_filename none
pinger_enable off
hosts_file {folder}/hosts
dns_nameservers 127.0.0.1
udp_incoming_address 127.0.0.1
visible_hostname {host}
shutdown_lifetime 0 seconds
"""

MITMPROXY_ADDON = f"""
def server_connect(data):
    data.server.sni = "{HOST}"

def requestheaders(flow):
    flow.request.headers["Authorization"] = "Bearer {KEY}"

def responseheaders(flow):
    flow.response.stream = True
"""


class Shell:
    """Where a proxy's clients run. `$KEY` is what they present."""

    def __init__(self, rig: Rig, command: list[str], key: str) -> None:
        pipe, env = subprocess.PIPE, rig.env | {"KEY": key}
        self.process = rig.stack.enter_context(
            subprocess.Popen(command, cwd=rig.work, env=env, text=True, stdin=pipe, stdout=pipe)
        )
        self.run("test ! -e openssl.cnf || export OPENSSL_CONF=$PWD/openssl.cnf")

    def start(self, script: str) -> None:
        line = f'{{ {script}; }} </dev/null 2>&1; printf "\\nstatus=%s\\n" $?'
        print(line, file=self.process.stdin, flush=True)

    def finish(self) -> str:
        assert self.process.stdout
        output = ""
        for line in self.process.stdout:
            if line == "status=0\n":
                return output
            if line.startswith("status="):
                break
            output += line
        raise SystemExit(f"a client failed:\n{output}")

    def run(self, script: str) -> str:
        self.start(script)
        return self.finish()


@dataclasses.dataclass
class Proxy:
    title: str
    shell: Shell
    processes: Callable[[], list[int]]
    address: str  # that takes TLS, then HTTP/1.1
    http2_address: str | None = None
    model_address: str | None = None
    host: str = HOST  # for the Host header
    connect_proxy: str | None = None  # for clients that can send CONNECT themselves
    _: dataclasses.KW_ONLY
    measures: tuple[str, ...] | None = None  # if it cannot take part in all

    def cpu_seconds(self) -> float:
        total = 0.0
        for pid in self.processes():
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                total += cpu_seconds(pid)
        return total

    def tls_flags(self) -> str:
        """For `openssl s_client` and the probe."""
        if self.connect_proxy:
            return f"-servername {HOST} -connect {self.host} -proxy {self.connect_proxy}"
        return f"-servername {HOST} -connect {self.address}"


def prepare(rig: Rig) -> None:
    (rig.work / "openssl.cnf").write_text(OPENSSL)
    rig.env["OPENSSL_CONF"] = str(rig.work / "openssl.cnf")
    (rig.folder / "ca.pem").write_text(rig.self_signed("-subj", "/CN=bench-ca"))


def local(port: int) -> str:
    return f"127.0.0.1:{port}"


def shell_without_key(rig: Rig) -> Shell:
    return Shell(rig, ["sh"], "p" * len(KEY))


def direct(rig: Rig) -> Proxy:
    return Proxy("direct", Shell(rig, ["sh"], KEY), list, local(rig.ports["origin"]))


def keymoat(rig: Rig) -> Proxy:
    """`keymoat run`, with the clients in its sandbox."""
    hosts = [HOST, HTTP2_HOST]
    rig.policy["credentials"]["api"]["hosts"] = [*hosts, model_call.HOST]
    for host, name in (HTTP2_HOST, "http2"), (model_call.HOST, "origin"):
        rig.policy["upstream"]["connect_to"][f"{host}:443"] = local(rig.ports[name])
    rig.save_policy({"allow": [*hosts, {"preset": "anthropic"}], "budget": {"usd": 100_000}})
    shell = Shell(rig, rig.sandboxed("exec sh", "--audit", str(rig.folder / "audit.jsonl")), KEY)
    members = family(shell.process.pid)
    own = [pid for pid in members if Path(f"/proc/{pid}/comm").read_text() != "sh\n"]
    addresses = (f"{host}:443" for host in (*hosts, model_call.HOST))
    return Proxy("keymoat", shell, lambda: own, *addresses)


def haproxy(rig: Rig, logs: bool = False, mode: str = "http") -> Proxy:
    """With `logs`, it writes a line to a file for each request.

    In the mode "tcp" it only decrypts and encrypts again, which is the least that any such proxy
    must do. Its clients then send the real key themselves.
    """
    rule = HAPROXY_KEY_RULE if mode == "http" else ""
    ports = rig.ports["haproxy"], _ = free_port(), free_port()
    sides = zip(ports, (HOST, HTTP2_HOST), ("origin", "http2"), ("http/1.1", "h2"))
    listeners = [
        HAPROXY_LISTENER.format(port=port, host=host, origin=rig.ports[name], alpn=alpn, rule=rule)
        for port, host, name, alpn in sides
    ]
    settings = HAPROXY.format(logging=HAPROXY_LOGGING if logs else "no log", mode=mode)
    (rig.folder / "haproxy.cfg").write_text(settings + "".join(listeners))
    pid = rig.serve("haproxy", "sh", "-c", "exec haproxy -db -f haproxy.cfg >>haproxy.log").pid
    title = "HAProxy " + rig.run("haproxy", "-v").stdout.split()[2].split("-")[0]
    first, second = map(local, ports)
    title += ", logging" if logs else "" if rule else ", TLS alone"
    shell = shell_without_key(rig) if rule else Shell(rig, ["sh"], KEY)
    return Proxy(title, shell, lambda: family(pid), first, second, first)


def floor(rig: Rig) -> Proxy:
    """See floor.cpp. Its clients send the real key themselves."""
    port = rig.ports["floor"] = free_port()
    pid = rig.serve("floor", str(FLOOR), str(port), str(rig.ports["origin"]), HOST).pid
    shell = Shell(rig, ["sh"], KEY)
    return Proxy("Floor", shell, lambda: [pid], local(port), measures=("request", "connection"))


def squid(rig: Rig) -> Proxy:
    port = rig.ports["squid"] = free_port()
    folder = Path(rig.stack.enter_context(tempfile.TemporaryDirectory()))
    if os.geteuid() == 0:
        shutil.chown(folder, "proxy")  # which Squid becomes
    for file in (rig.folder / "ca.pem", rig.folder / "cert.pem", rig.work / "openssl.cnf"):
        shutil.copy(file, folder)
    (folder / "hosts").write_text(f"127.0.0.1 {HOST}\n")
    (folder / "squid.conf").write_text(SQUID.format(port=port, folder=folder, host=HOST, key=KEY))
    command = ["env", f"OPENSSL_CONF={folder}/openssl.cnf", "squid", "-N"]
    server = rig.serve("squid", *command, "-n", f"bench{port}", "-f", f"{folder}/squid.conf")
    # Killed, it would leave its shared memory behind.
    rig.stack.callback(server.wait)
    rig.stack.callback(server.terminate)
    target = f"{HOST}:{rig.ports['origin']}"
    return Proxy(
        "Squid " + rig.run("squid", "-v").stdout.split()[3],
        shell_without_key(rig),
        lambda: family(server.pid),
        local(rig.stack.enter_context(tunnel(local(port), target))),
        host=target,
        connect_proxy=local(port),
    )


def mitmproxy(rig: Rig) -> Proxy:
    ports = _, rig.ports["mitmproxy"] = free_port(), free_port()
    shutil.copy(rig.folder / "ca.pem", rig.folder / "mitmproxy-ca.pem")
    (rig.folder / "addon.py").write_text(MITMPROXY_ADDON)
    command = [str(MITMDUMP), "--quiet", "--scripts=addon.py"]
    for port, name in zip(ports, ("origin", "http2")):
        command.append(f"--mode=reverse:https://{local(rig.ports[name])}@{local(port)}")
    for setting in ("confdir=.", "ssl_verify_upstream_trusted_ca=cert.pem"):
        command += ["--set", setting]
    pid = rig.serve("mitmproxy", *command).pid
    package = next(MITMDUMP.parents[1].glob("conda-meta/mitmproxy-[0-9]*"))
    title = "mitmproxy " + package.name.split("-")[1]
    first, second = map(local, ports)
    return Proxy(title, shell_without_key(rig), lambda: family(pid), first, second)


PROXIES: dict[str, Callable[[Rig], Proxy]] = {
    "keymoat": keymoat,
    "haproxy": haproxy,
    "haproxy-log": lambda rig: haproxy(rig, logs=True),
    "haproxy-tls": lambda rig: haproxy(rig, mode="tcp"),
    "floor": floor,
    "squid": squid,
    "mitmproxy": mitmproxy,
}


def is_installed(rig: Rig, name: str) -> bool:
    in_build = {"keymoat": KEYMOAT, "floor": FLOOR, "mitmproxy": MITMDUMP}
    program = in_build.get(name, name.split("-")[0])
    if not shutil.which(program, path=rig.env["PATH"]):
        return False
    return name != "squid" or "--with-openssl" in rig.run("squid", "-v").stdout
