"""A scratch home, workspace and policy, with made-up keys, in which to run keymoat."""

import contextlib
import json
import os
import secrets
import shutil
import signal
import subprocess
import tempfile
import textwrap
import time
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]
MANUAL = sorted(REPOSITORY.glob("docs/**/*.md"))
IS_ROOT = os.geteuid() == 0
NOBODY = 65534
MIB = 1 << 20
API_HOST, DOCS_HOST = "api.example.test", "docs.example.test"
API, DOCS = f"https://{API_HOST}", f"https://{DOCS_HOST}"
# Prints a line with the status, followed by keymoat's reason if it refused.
CURL = "curl -sS -o /dev/null -w '%{http_code} %header{x-keymoat-reason}\\n'"
BEARER = '-H "Authorization: Bearer $API_KEY"'
NO_PROXY_VARIABLES = "env -u HTTP_PROXY -u HTTPS_PROXY -u http_proxy -u https_proxy"

both_versions = pytest.mark.parametrize("version", ["--http1.1", "--http2"])


def need(tool):
    found = shutil.which(tool, path=os.environ["PATH"] + ":/usr/sbin")
    if not found:
        pytest.skip(f"{tool} is not installed")
    return found


def wait_until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


def despite_exits(look):
    """Reads /proc again until no process or thread ends meanwhile."""
    for _ in range(1000):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            return look()
    raise AssertionError("the process is gone")


def descendants(pid):
    found = []
    for task in Path(f"/proc/{pid}/task").iterdir():
        for child in map(int, (task / "children").read_text().split()):
            found += [child, *descendants(child)]
    return found


def state_of(task):
    """The state letter of a process or thread, given its folder in /proc."""
    return (task / "stat").read_text().rsplit(") ", 1)[1][0]


def is_running(pid):
    try:
        return state_of(Path(f"/proc/{pid}")) != "Z"
    except OSError:
        return False


def suspend(process):
    """Returns once each of its threads has stopped."""
    process.send_signal(signal.SIGSTOP)

    def states():
        return set(map(state_of, Path(f"/proc/{process.pid}/task").iterdir()))

    wait_until(lambda: despite_exits(states) == {"T"})


def peak_memory_mib(pid):
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def select_records(log, event, fields):
    """Leaves out a last line that is still being written."""
    lines = log.read_bytes().split(b"\n")[:-1]
    wanted = (fields | {"event": event} if event else fields).items()
    return [record for record in map(json.loads, lines) if wanted <= record.items()]


class World:
    def __init__(self, program, uid, authority, origin, plain_origin):
        self.program, self.uid = program, uid
        self.folder = Path(tempfile.mkdtemp(prefix="keymoat-test-")).resolve()
        self.home = self.folder / "home"
        self.workspace = self.folder / "work"
        self.audit = self.folder / "audit.jsonl"
        self.home.mkdir()
        self.workspace.mkdir()
        shutil.copy(Path(__file__).with_name("wire.py"), self.workspace)
        (self.folder / "ca.pem").write_bytes(authority.pem)
        self.key = "sk-" + secrets.token_hex(20)
        self.env = {"PATH": "/usr/bin:/bin", "HOME": str(self.home), "REAL_API_KEY": self.key}
        # Keeps keymoat from the developer's own service manager.
        self.env["XDG_RUNTIME_DIR"] = str(self.folder / "run")
        for bus in ("SESSION", "SYSTEM"):
            self.env[f"DBUS_{bus}_BUS_ADDRESS"] = f"unix:path={self.folder}/run/bus"
        self.credential = {"from": "env:REAL_API_KEY", "env": "API_KEY", "hosts": [API_HOST]}
        self.task = {"credentials": ["api"], "allow": ["api.example.test", "docs.example.test"]}
        self.upstream = {"ca_files": ["ca.pem"], "connect_to": {}, "dns": ["127.0.0.1:9"]}
        self.policy = {
            "version": 1,
            "credentials": {"api": self.credential},
            "tasks": {"default": self.task},
            "upstream": self.upstream,
        }
        self.policy_file = self.folder / "policy.yaml"
        for name in ("api", "docs", "evil"):
            self.connect(f"{name}.example.test:443", origin.port)
            self.connect(f"{name}.example.test:80", plain_origin.port)
        self.processes, self.servers = [], contextlib.ExitStack()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for process in self.processes:
            process.kill()
            process.wait()
        self.servers.close()
        subprocess.run(["chmod", "-R", "u+rwX", self.folder], check=False)
        # The guard of a keymoat that was killed may still be at work here.
        wait_until(lambda: shutil.rmtree(self.folder, True) or not self.folder.exists())

    @property
    def sandbox(self):
        return self.task.setdefault("sandbox", {})

    def connect(self, endpoint, port):
        self.upstream["connect_to"][endpoint] = f"127.0.0.1:{port}"

    def serve(self, endpoint, server):
        """Runs a server of the test's at this endpoint, until the world ends."""
        self.connect(endpoint, self.servers.enter_context(server).port)
        return server

    def allow_tcp(self, endpoint, port):
        self.task["allow"].append({"tcp": endpoint})
        self.connect(endpoint, port)

    def write(self, path, text):
        """Writes a file, relative to the workspace."""
        path = self.workspace / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
        return path

    def write_program(self, path, text):
        """Writes an executable, relative to the home."""
        path = self.write(self.home / path, text)
        path.chmod(0o755)
        return path

    def write_private(self, name, text):
        """Writes a file beside the workspace that only its owner can read."""
        path = self.write(self.folder / name, text)
        path.chmod(0o600)
        return path

    def spawn(self, command, **options):
        """Starts any command as this world's user."""
        text = json.dumps(self.policy, indent=1)
        if self.policy and not (self.policy_file.exists() and self.policy_file.read_text() == text):
            self.policy_file.write_text(text)
        if self.uid is not None:
            owner = f"{self.uid}:{self.uid}"
            # Programs that are running may remove files meanwhile.
            subprocess.run(["chown", "-Rhf", "--from=0", owner, self.folder], check=False)
            options.update(user=self.uid, group=self.uid, extra_groups=[])
        defaults = {
            "cwd": self.workspace,
            "env": self.env,
            "text": True,
            "errors": "replace",
            **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE),
        }
        self.processes.append(subprocess.Popen(list(map(str, command)), **defaults | options))
        return self.processes[-1]

    def finish(self, process, input=None):
        out, err = process.communicate(input, timeout=180)
        assert "Sanitizer" not in (err or "") and "runtime error" not in (err or ""), err
        return subprocess.CompletedProcess(process.args, process.returncode, out, err)

    def execute(self, command, input=None, **options):
        """Runs any command on the host, to its end."""
        return self.finish(self.spawn(command, **options), input)

    def keymoat(self, *arguments, input=None, **options):
        return self.execute([self.program, *arguments], input, **options)

    def run_through(self, prefix):
        """From now on keymoat is started by a shell, with this text before its command line."""
        script = f'#!/bin/sh\n{prefix} {self.program} "$@"\n'
        self.program = self.write_program(self.folder / f"wrapper-{secrets.token_hex(4)}", script)

    def mount_over(self, replacements):
        """From now on keymoat finds these files or folders at these paths of the system."""
        steps = "".join(f"mount --bind {new} {path}; " for path, new in replacements.items())
        is_root = IS_ROOT and self.uid is None
        own_user = "" if is_root else "--map-current-user --keep-caps"
        drop_rights = "" if is_root else "setpriv --ambient-caps=-all --inh-caps=-all"
        script = f'{steps}exec {drop_rights} "$@"'
        self.run_through(f"exec unshare -m {own_user} sh -ec '{script}' sh")

    def command(self, *words, flags=()):
        policy = ["--policy", self.policy_file] if self.policy else []
        return [self.program, "run", *policy, "--audit", self.audit, *flags, "--", *words]

    def start(self, script, flags=(), **options):
        return self.spawn(self.command("sh", "-c", script, flags=flags), **options)

    def started(self, script, **options):
        """Starts a script, and waits for the first line that it prints."""
        process = self.start(script, **options)
        assert process.stdout.readline(), self.finish(process).stderr
        return process

    def run(self, script, flags=(), input=None, **options):
        return self.finish(self.start(script, flags, **options), input)

    def output(self, script, **options):
        """The standard output of a script that must succeed."""
        result = self.run(script, **options)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout.strip()

    def what_works(self, attempts, **options):
        """The scripts that succeed, when they are tried in turn in one sandbox."""
        script = "".join(f"({a}) >/dev/null 2>&1 && echo {n};" for n, a in enumerate(attempts))
        return [attempts[int(n)] for n in self.output(script + "true", **options).split()]

    def probe(self, code):
        """A script that runs this Python, with wire.py's names at hand."""
        self.write("probe.py", "from wire import *\n" + textwrap.dedent(code))
        return "python3 -B probe.py"

    def python(self, code, **options):
        return self.output(self.probe(code), **options)

    def verdict(self, curl_arguments):
        """The status, followed by keymoat's reason if it refused."""
        return self.output(f"{CURL} -g --path-as-is {curl_arguments}")

    def refuses_to_start(self, cause, **options):
        result = self.run("echo started", **options)
        assert (result.returncode, result.stdout) == (125, ""), result.stderr
        assert cause in result.stderr, result.stderr
        assert self.key not in result.stderr
        return result

    def records(self, event=None, **fields):
        return select_records(self.audit, event, fields)
