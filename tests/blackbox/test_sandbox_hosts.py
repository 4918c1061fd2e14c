"""Three servers that host sandboxes together, with a real Redis and a real MinIO."""

import base64
import contextlib
import http.client
import json
import random
import secrets
import signal
import socket
import ssl
import subprocess
import threading
import time

import pytest
from clusters import Cluster
from daemons import free_port
from key_servers import REGION, aws_variables, minio, new_aws_key
from platforms import Redis
from sandbox_calls import sleepers
from serving import failed_start, fetch, outcome
from world import need, suspend, wait_until

TOKEN, STRANGER = secrets.token_hex(16), secrets.token_hex(16)
AWS_KEY = new_aws_key()
# Only for tests that wait it out: a host that stalls for four fifths of it ends its sandboxes.
SHORT_LEASE = ("--lease", "5s")


@pytest.fixture(scope="module")
def store(authority):
    with minio(authority, AWS_KEY) as port:
        login = f"{AWS_KEY['AccessKeyId']}:{AWS_KEY['SecretAccessKey']}"
        signing = ["--aws-sigv4", f"aws:amz:{REGION}:s3", "--user", login]
        signing += ["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]
        command = [need("curl"), "-qsfkX", "PUT", *signing, f"https://127.0.0.1:{port}/bucket"]
        subprocess.run(command, check=True, env={})
        yield port


class Hosts:
    def __init__(self, world, redis, flags):
        self.cluster, self.redis, self.flags, self.up = Cluster(world), redis, flags, {}

    def start(self, name):
        address = f"127.0.0.1:{free_port()}"
        flags = ["--shared", self.redis.url, "--api", address, "--peer-address", address]
        self.up[name] = self.cluster.replica(name, *flags, *self.flags)
        return self.up[name]

    def kill(self, name):
        self.up.pop(name).stop(signal.SIGKILL)

    def call(self, name, method, path, body=None, token=TOKEN):
        server = self.up[name]
        context = ssl.create_default_context(cafile=server.state / "trust/ca.pem")
        connection = http.client.HTTPSConnection("127.0.0.1", server.port("api"), context=context)
        send = connection.request
        connection.request = lambda *request: send(*request, {"Authorization": f"Bearer {token}"})
        return fetch(connection, method, path, body)

    def api(self, name, method, path, body=None):
        """Asks again while the answer is 503, as a client should."""
        replies = []

        def is_answered():
            replies.append(self.call(name, method, path, body))
            return replies[-1].status != 503

        wait_until(is_answered, 40)
        assert replies[-1].status in (200, 201), replies[-1].body
        return replies[-1].json or replies[-1].body

    def create(self, name, **fields):
        return self.api(name, "POST", "/v1/sandboxes", {"subject": "acme"} | fields)["id"]

    def output(self, name, sandbox, script):
        body = {"command": ["sh", "-c", script]}
        lines = self.api(name, "POST", f"/v1/sandboxes/{sandbox}/exec", body).splitlines()
        result = outcome(list(map(json.loads, lines)))
        assert result.status == 0, result
        return result.stdout.strip()

    def holders(self, sandbox):
        record = f"sandboxes/sandboxes/{sandbox}.json"
        return [name for name, host in self.up.items() if (host.state / record).exists()]


@pytest.fixture
def hosts(world, store):
    world.env |= aws_variables(AWS_KEY) | {"TOKEN": TOKEN, "STRANGER": STRANGER}
    world.connect("s3.example.test:443", store)
    bucket = {"bucket": "https://s3.example.test/bucket", "region": REGION, "from": "aws:env"}
    world.policy["snapshots"] = bucket | {"prefix": secrets.token_hex(4)}
    rights = {"tasks": ["default"], "routes": ["/v1/**"]}
    world.policy["callers"] = {
        "backend": {"token": "env:TOKEN", "subjects": ["acme"], **rights},
        "stranger": {"token": "env:STRANGER", "subjects": ["other"], **rights},
    }
    with Redis() as redis:

        def start(names, *flags):
            made = Hosts(world, redis, flags)
            for name in names:
                made.start(name)
            return made

        yield start


@pytest.mark.threads_meet
def test_any_host_reaches_a_sandbox_and_a_full_one_passes_a_create_on(hosts):
    three = hosts("abc", "--max-sandboxes", "1")
    made = [three.create("a", durable=True) for _ in range(3)]
    assert sorted(three.holders(each) for each in made) == [["a"], ["b"], ["c"]]
    assert three.call("a", "POST", "/v1/sandboxes", {"subject": "acme"}).status == 429
    at, data = f"/v1/sandboxes/{made[0]}", secrets.token_bytes(300_000)
    three.api("b", "PUT", f"{at}/file?path=f", data)
    assert three.api("c", "GET", f"{at}/file?path=f") == data
    assert base64.b64decode(three.output("b", made[0], "base64 f")) == data
    assert {one["id"] for one in three.api("c", "GET", "/v1/sandboxes")["sandboxes"]} == set(made)
    saved = three.api("b", "POST", f"{at}/snapshots")["id"]
    for path in (at, f"/v1/snapshots/{saved}", f"/v1/snapshots/{saved}/archive"):
        assert three.call("b", "GET", path, token=STRANGER).status == 404
    assert three.call("b", "GET", "/v1/sandboxes", token=STRANGER).json == {"sandboxes": []}
    three.api("a", "DELETE", f"/v1/sandboxes/{made[1]}")
    copy = three.create("a", **{"from": saved})
    assert three.api("a", "GET", f"/v1/sandboxes/{copy}/file?path=f") == data
    assert three.up["a"].records("api", caller="backend")
    for host in three.up.values():
        assert host.stop() == 0


def test_only_a_host_can_speak_as_one(hosts):
    server = hosts("a").up["a"]
    context = ssl.create_default_context(cafile=server.state / "trust/ca.pem")
    for login, status in (("Keymoat-Peer a backend 1 x", b"401"), (f"Bearer {TOKEN}", b"200")):
        plain = socket.create_connection(("127.0.0.1", server.port("api")), timeout=20)
        with context.wrap_socket(plain, server_hostname="127.0.0.1") as connection:
            head = f"GET /v1/sandboxes HTTP/1.1\r\nHost: a\r\nAuthorization: {login}\r\n\r\n"
            connection.sendall(head.encode())
            assert connection.recv(100).split()[1] == status


CHANGE = """head -c 300000 /dev/urandom > f$(($(od -An -N1 -tu1 /dev/urandom) % 5))
    sha256sum f* | tee sums"""


def sums_of(hosts, name, sandbox):
    return hosts.output(name, sandbox, "sha256sum --check --quiet --strict sums && cat sums")


@pytest.mark.slow_when_sanitized
def test_snapshots_are_whole_however_hosts_are_killed(hosts):
    three, chance, acknowledged = hosts("abc", *SHORT_LEASE), random.Random(7), {}
    sandbox = three.create("a", durable=True)
    route = f"/v1/sandboxes/{sandbox}/snapshots"
    for _ in range(4):
        sums = three.output(chance.choice(sorted(three.up)), sandbox, CHANGE)
        (holder,) = three.holders(sandbox)
        began = time.monotonic()
        acknowledged[three.api(holder, "POST", route)["id"]] = sums
        delay = chance.uniform(0.2, 1.2) * (time.monotonic() - began)
        later = three.output(holder, sandbox, CHANGE)
        killer = threading.Timer(delay, three.up[holder].process.kill)
        killer.start()
        with contextlib.suppress(OSError, http.client.HTTPException):
            acknowledged[three.call(holder, "POST", route).json["id"]] = sums = later
        killer.join()
        three.kill(holder)
        assert sums_of(three, chance.choice(sorted(three.up)), sandbox) in (sums, later)
        three.start(holder).api("GET", "/v1/sandboxes")
    offered = {one["id"] for one in three.api("a", "GET", "/v1/snapshots")["snapshots"]}
    assert offered >= set(acknowledged)
    for saved in sorted(offered):
        name = chance.choice("abc")
        found = sums_of(three, name, three.create(name, **{"from": saved}))
        assert found == acknowledged.get(saved, found)


def test_a_host_that_hangs_is_fenced_before_another_takes_over(hosts):
    two = hosts("ab", *SHORT_LEASE)
    sandbox = two.create("a", durable=True)
    two.output("a", sandbox, "echo saved > f")
    saved = two.api("a", "POST", f"/v1/sandboxes/{sandbox}/snapshots")["id"]
    two.output("a", sandbox, "echo unsaved > f; sleep 600 >/dev/null 2>&1 &")
    old = two.up["a"]
    wait_until(lambda: sleepers(old))
    suspend(old.process)
    try:
        assert two.output("b", sandbox, "cat f") == "saved"
        assert not sleepers(old)
    finally:
        old.process.send_signal(signal.SIGCONT)
    assert two.api("a", "GET", f"/v1/sandboxes/{sandbox}")["restored_from"] == saved
    assert two.output("a", sandbox, "cat f") == "saved" and two.holders(sandbox) == ["b"]
    assert [path.read_text() for path in old.state.glob("sandboxes/lost/*/*/f")] == ["unsaved\n"]


def test_a_host_that_stops_hands_over_all_the_work(hosts):
    two = hosts("ab")
    sandbox = two.create("a", durable=True)
    two.output("a", sandbox, "echo never-snapshotted > f")
    assert two.up.pop("a").stop() == 0
    assert two.output("b", sandbox, "cat f") == "never-snapshotted"
    assert "restored_from" not in two.api("b", "GET", f"/v1/sandboxes/{sandbox}")


def test_a_bucket_that_refuses_the_login_stops_the_start(world, hosts):
    world.env["AWS_SECRET_ACCESS_KEY"] = "x" * 40
    assert "bucket" in failed_start(world)
