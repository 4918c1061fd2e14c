"""Requests that wait for a person, who answers from another terminal or the control API."""

import gzip
import json
import os
import pty
import re
import select
import signal
from contextlib import suppress

import pytest
from judges import HOST, Call, send
from sandbox_calls import validate
from serving import Server, is_closed, seconds_until
from websocket_peers import UPGRADE, acknowledge
from world import API, BEARER, CURL, DOCS_HOST, both_versions, suspend, wait_until

DENIED = "403 ask-denied"
HOSTILE = "\x1b[2J\x1b]0;title\x07\rforged\x08\x9b2J\u202e\nforged line".encode() + b"\xff"


@pytest.fixture(autouse=True)
def rules(world):
    world.task["ask"] = [
        {"host": [HOST, DOCS_HOST], "methods": ["POST", "DELETE"], "paths": ["/a/**"]},
        {"host": HOST, "paths": ["/b/**"]},
    ]


def asks(server):
    return server.api("GET", "/v1/asks")["asks"]


def waiting(server, count=1):
    wait_until(lambda: len(asks(server)) == count)
    return asks(server)


def answer(server, word):
    """Answers the one request that waits, and returns it."""
    (ask,) = waiting(server)
    reply = server.api("POST", f"/v1/asks/{ask['id']}", {"answer": word})
    assert reply == {"id": ask["id"], "answer": word}
    return ask


def listed(world, count=1):
    """What waits in all of the world's runs."""

    def now():
        result = world.keymoat("ask", "list", "--format", "json")
        assert result.returncode == 0, result.stderr
        found = json.loads(result.stdout)
        return len(found) == count and [found]

    return wait_until(now)[0]


def is_inert(text):
    """Whether the hostile body can neither steer a terminal nor pose as a line of keymoat's."""
    steers = re.search("\x1b\\[2J|\x1b]|\rforged|[\x08\x9b\u202e\ufffd]", text)
    return not steers and not re.search("^forged", text, re.MULTILINE)


class Prompt:
    """`keymoat ask` at a terminal."""

    def __init__(self, spawn):
        self.master, slave = pty.openpty()
        self.process = spawn("ask", stdin=slave, stdout=slave, stderr=slave)
        os.close(slave)
        self.seen = b""

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()
        os.close(self.master)

    def expect_question(self, about=""):
        """Reads until a question has followed this text. What is typed earlier is dropped."""

        def has_come():
            with suppress(OSError):
                for _ in range(1000):
                    if not select.select([self.master], [], [], 0.05)[0]:
                        break
                    self.seen += os.read(self.master, 65536)
            assert self.process.poll() is None, self.seen
            return re.search(re.escape(about).encode() + rb".*\[d]eny\? ", self.seen, re.DOTALL)

        wait_until(has_come)

    def type(self, line):
        os.write(self.master, line.encode() + b"\n")


@pytest.mark.threads_meet
@pytest.mark.parametrize("threads", [1, 2])
def test_once_and_deny(world, origin, threads):
    with Server(world, "--threads", threads) as server:
        grant = server.grant()
        headers, ids = {"Authorization": f"Bearer {grant.fake}"}, []
        for word, expected in (("once", "200"), ("deny", DENIED), ("once", "200")):
            call = Call(grant, "POST", "/a/1?x=1", [b"bo", b"dy"], headers)
            waiting(server)
            before = len(origin.requests)
            assert send(grant, "GET", "/a/1") == send(grant, "POST", "/other") == "200"
            assert len(origin.requests) == before + 2
            ids.append(answer(server, word)["id"])
            assert call.verdict() == expected and asks(server) == []
    sent = [(r.body, r.headers["Authorization"]) for r in origin.requests if "x=1" in r.target]
    assert sent == [(b"body", f"Bearer {world.key}")] * 2
    records = server.records("ask")
    assert [(r["ask"], r["answer"]) for r in records] == list(zip(ids, ["once", "deny", "once"]))
    reasons = [server.records("request", request_id=r["request_id"])[0]["reason"] for r in records]
    assert reasons == ["allowed", "ask-denied", "allowed"] and len(set(ids)) == 3


def test_the_control_api(world, server, grant):
    headers = {"Authorization": f"Bearer {grant.fake}", "Content-Encoding": "gzip"}
    call = Call(grant, "POST", "/a/1?x=1", gzip.compress(b"words"), headers)
    (ask,) = waiting(server)
    validate({"asks": [ask]}, {"$ref": "#/components/schemas/Asks"})
    assert (ask["grant"], ask["task"]) == (grant.id, "default") and "policy.yaml:" in ask["rule"]
    assert 60 < seconds_until(ask["expires"]) < 122 and world.key not in json.dumps(ask)
    shown = {"url": f"{API}/a/1?x=1", "method": "POST", "body": "words", "credentials": ["api"]}
    assert shown.items() <= ask["request"].items()
    path = f"/v1/asks/{ask['id']}"
    for bad in ({}, {"answer": "yes"}, {"answer": 1}, {"answer": "once", "more": 1}, "once"):
        assert server.call("POST", path, bad).status == 400, bad
    assert server.call("POST", "/v1/asks/absent", {"answer": "once"}).status == 404
    assert server.call("DELETE", path).status == 405 and asks(server) == [ask]
    reply = server.api("POST", path, {"answer": "once"})
    validate(reply, {"$ref": "#/components/schemas/Answered"})
    assert call.verdict() == "200"
    assert server.call("POST", path, {"answer": "once"}).status == 404


@pytest.mark.threads_meet
@pytest.mark.parametrize("threads", [1, 2])
def test_for_the_run_covers_one_method_host_rule_and_grant(world, threads):
    world.task["deny"] = [{"host": HOST, "paths": ["/a/secret"]}]
    with Server(world, "--threads", threads) as server:
        grant = server.grant()
        call = Call(grant, "POST", "/a/1")
        answer(server, "run")
        assert call.verdict() == send(grant, path="/a/2") == send(grant, path="/a/3") == "200"
        assert send(grant, path="/a/secret") == "403 denied-by-rule"
        for who, options in (
            (grant, {"method": "DELETE"}),
            (grant, {"host": DOCS_HOST}),
            (grant, {"path": "/b/1"}),
            (server.grant(), {}),
            (grant, {"headers": {"X-HTTP-Method-Override": "DELETE"}}),
        ):
            call = Call(who, **{"path": "/a/1"} | options)
            answer(server, "deny")
            assert call.verdict() == DENIED
    answers = sorted(record["answer"] for record in server.records("ask"))
    assert answers == ["deny"] * 5 + ["remembered"] * 2 + ["run"]


def test_an_approval_does_not_cover_a_reading_under_another_rule(server, origin, grant):
    call = Call(grant, path="/a/1")
    answer(server, "run")
    assert call.verdict() == send(grant, path="/a/../a/2") == "200"
    call = Call(grant, path="/a/../b/1")
    wait_until(lambda: asks(server) or len(origin.requests) > 2)
    assert len(origin.requests) == 2
    answer(server, "deny")
    assert call.verdict() == DENIED


def test_any_reading_of_the_path_asks(server, grant):
    for path in ("/B/1", "/x/../b/1", "//b/1", "/b%2F1"):
        call = Call(grant, "GET", path)
        assert answer(server, "deny")["request"]["path"] == path and call.verdict() == DENIED
    assert send(grant, "GET", "/bb/1") == "200"


@pytest.mark.threads_meet
def test_a_time_out_denies(world, origin):
    world.task["ask"] = {"when": world.task["ask"], "timeout": "200ms"}
    with Server(world) as server:
        grant = server.grant()
        assert [send(grant, path=path) for path in ("/b/1", "/c")] == [DENIED, "200"]
        (record,) = wait_until(lambda: server.records("ask"))
        assert record["answer"] == "timeout" and asks(server) == []
        assert server.call("POST", f"/v1/asks/{record['ask']}", {"answer": "once"}).status == 404
    assert [request.target for request in origin.requests] == ["/c"]


@pytest.mark.threads_meet
@pytest.mark.parametrize("cause", ["client leaves", "revocation", "reload"])
def test_an_ask_ends_with_its_request(world, server, origin, cause, grant):
    call = Call(grant, path="/b/gone", body=b"body")
    (ask,) = waiting(server)
    if cause == "client leaves":
        call.connection.close()
    elif cause == "revocation":
        server.api("DELETE", f"/v1/grants/{grant.id}")
        assert is_closed(call.connection)
    else:
        world.task["deny"] = [{"host": HOST, "paths": ["/b/gone"]}]
        server.reload()
    waiting(server, 0)
    assert server.call("POST", f"/v1/asks/{ask['id']}", {"answer": "run"}).status == 404
    call = Call(server.grant(), path="/b/stays")
    answer(server, "once")
    assert call.verdict() == "200" and [r.target for r in origin.requests] == ["/b/stays"]


def test_a_grant_may_have_32_waiting(world):
    with Server(world, "--threads", 2) as server:
        grant = server.grant()
        calls = [Call(grant, path=f"/b/{number}") for number in range(32)]
        waiting(server, 32)
        assert send(grant, path="/b/more") == "429 limit-exceeded"
        calls.append(Call(server.grant(), path="/b/other"))
        for ask in waiting(server, 33):
            server.api("POST", f"/v1/asks/{ask['id']}", {"answer": "once"})
        assert [call.verdict() for call in calls] == ["200"] * 33
        call = Call(grant, path="/b/more")
        answer(server, "once")
        assert call.verdict() == "200"


def test_large_bodies_and_websockets_are_not_shown(server, origin):
    origin.routes["/b/ws"] = acknowledge
    grant, full = server.grant(), b"a" * 65536
    for body, shown in ((full, full.decode()), (full + b"b", None), ([full, b"b"], None)):
        call = Call(grant, path="/b/1", body=body)
        with Prompt(server.spawn) as prompt:
            prompt.expect_question()
        assert (b"not shown" in prompt.seen) == (shown is None)
        request = answer(server, "once")["request"]
        assert request["body"] == shown and call.verdict() == "200"
        assert request.get("body_omitted") == (None if shown else "too-large")
    assert [request.body for request in origin.requests] == [full, full + b"b", full + b"b"]
    for word, expected in (("deny", DENIED), ("once", "101")):
        call = Call(grant, "GET", "/b/ws", headers=UPGRADE)
        assert answer(server, word)["request"]["body_omitted"] == "websocket"
        assert call.verdict() == expected
    assert call.converse()


def test_the_rules_and_the_judge_come_first(world, origin, judge):
    world.task["deny"] = [{"host": HOST, "paths": ["/b/secret"]}]
    with Server(world) as server:
        grant = server.grant()
        assert send(grant, path="/b/secret") == "403 denied-by-rule"
        foreign = {"Authorization": "Bearer sk-a-stranger-0123456789abcdef"}
        assert send(grant, path="/b/1", headers=foreign) == "403 foreign-credential"
        for word, expected in (("deny", DENIED), ("run", "200")):
            call = Call(grant, path="/b/1", body=b"nice")
            assert answer(server, word)["request"]["body"] == "nice"
            assert call.verdict() == expected
            assert send(grant, path="/b/1", body=b"naughty") == "403 judge-denied"
    assert [request.body for request in origin.requests] == [b"nice"]
    assert len(server.records("ask")) == 2


@pytest.mark.threads_meet
@both_versions
def test_the_commands_answer_a_run(world, origin, version):
    script = "; ".join(f"{CURL} {version} {BEARER} -d {n} {API}/a/{n}" for n in range(4))
    run = world.start(script)
    for number, (verb, *flags) in enumerate((["allow"], ["deny"], ["allow", "--for-run"])):
        (ask,) = listed(world)
        text = world.keymoat("ask", "list").stdout
        assert ask["id"] in text and f"{API}/a/{number}" in text
        assert world.keymoat("ask", verb, ask["id"], *flags).returncode == 0
    result = world.finish(run)
    assert result.stdout.splitlines() == ["200 ", DENIED, "200 ", "200 "]
    assert "/a/0" not in result.stderr and "/a/2" not in result.stderr
    assert [request.body for request in origin.requests] == [b"0", b"2", b"3"]
    assert [r["answer"] for r in world.records("ask")] == ["once", "deny", "run", "remembered"]
    late = world.keymoat("ask", "allow", ask["id"])
    assert late.returncode > 0 and ask["id"] in late.stderr and listed(world, 0) == []


def test_the_commands_reach_all_runs_and_the_server(world, server):
    runs = {}
    for name in ("killed", "deny", "allow"):
        world.audit = world.folder / f"{name}.jsonl"
        runs[name] = world.start(f"{CURL} {API}/b/{name}")
    assert len({ask["run"] for ask in listed(world, 3)}) == 3
    runs["killed"].kill()  # which leaves its socket behind
    runs.pop("killed").wait()
    call = Call(server.grant(), path="/b/served/allow")
    world.env["KEYMOAT_CONTROL"] = str(server.control)
    waiting(server)
    found = listed(world, 3)
    del world.env["KEYMOAT_CONTROL"]
    for ask in found:
        verb = ask["request"]["path"].split("/")[-1]
        result = world.keymoat("ask", verb, ask["id"], "--control", server.control)
        assert result.returncode == 0, result.stderr
    assert call.verdict() == "200"
    assert [world.finish(run).stdout.strip() for run in runs.values()] == [DENIED, "200"]


def test_the_prompt(server, origin, grant):
    with Prompt(server.spawn) as prompt:
        for number, (key, expected) in enumerate((("d", DENIED), ("o", "200"), ("r", "200"))):
            call = Call(grant, path=f"/a/{number}", body=b"body %d " % number + HOSTILE)
            prompt.expect_question(f"body {number}")
            prompt.type(key)
            assert call.verdict() == expected
            assert f"{API}/a/{number}".encode() in prompt.seen
        assert send(grant, path="/a/3") == "200"
    assert is_inert(prompt.seen.decode(errors="replace")), prompt.seen


def test_an_answer_counts_only_for_the_request_on_show(server, origin, grant):
    with Prompt(server.spawn) as prompt:
        first = Call(grant, path="/b/first")
        prompt.expect_question("/b/first")
        prompt.type("o\no")  # the second is typed ahead
        assert first.verdict() == "200"
        second = Call(grant, path="/b/second")
        prompt.expect_question("/b/second")
        prompt.type("d")
        assert second.verdict() == DENIED
    assert [request.target for request in origin.requests] == ["/b/first"]


def test_hostile_text_stays_text_in_the_list(server):
    call = Call(server.grant(), path="/b/%1b[2J", body=HOSTILE, headers={"X-A": "\x9b2J\u202e"})
    waiting(server)
    process = server.spawn("ask", "list", text=False, errors=None)
    text = process.communicate(timeout=30)[0].decode(errors="replace")
    assert "/b/%1b[2J" in text and is_inert(text), text
    answer(server, "once")
    assert call.verdict() == "200"


def test_a_run_that_does_not_answer_is_named(world, origin):
    run = world.start(f"{CURL} {API}/b/held")
    (ask,) = listed(world)
    wait_until(lambda: "does not answer" not in world.keymoat("ask", "list").stderr)
    suspend(run)
    try:
        result = world.keymoat("ask", "list")
    finally:
        run.send_signal(signal.SIGCONT)
    assert ask["id"] not in result.stdout and f"{ask['run']} does not answer" in result.stderr
    assert listed(world) == [ask]
    assert world.keymoat("ask", "deny", ask["id"]).returncode == 0
    assert run.wait(30) == 0 and not origin.requests


def test_the_sandbox_can_neither_answer_nor_draw_the_prompt(world, origin):
    world.sandbox["read"] = [str(world.folder), str(world.program.parent)]
    master, slave = pty.openpty()
    script = f"{CURL} {API}/b/held > verdict & read line < orders; sh -c \"$line\" > tried 2>&1;"
    os.mkfifo(world.workspace / "orders")
    world.sandbox["write"] = [str(world.workspace / "orders")]
    run = world.start(script + "touch done; wait", stdin=slave, stdout=slave, stderr=slave)
    (ask,) = listed(world)
    (socket,) = [path for path in world.home.rglob("*") if path.is_socket()]
    assert world.home / ".local/state/keymoat" in socket.parents
    post = f"curl -sf --noproxy '*' -d '{{\"answer\": \"once\"}}' http://k/v1/asks/{ask['id']}"
    os.link(socket, world.workspace / "linked.sock")  # as if it were not hidden
    attempts = [f"HOME={world.home} {world.program} ask allow {ask['id']}",
                f"{post} --unix-socket {socket}", f"{post} --unix-socket linked.sock"]
    orders = "".join(f"{attempt} && echo ANSWERED; " for attempt in attempts)
    world.write("orders", f"{orders} test -S linked.sock && echo SEEN\n")
    wait_until((world.workspace / "done").exists)
    tried = (world.workspace / "tried").read_text()
    assert "SEEN" in tried and "ANSWERED" not in tried
    assert listed(world) == [ask] and not origin.requests
    assert world.execute(["sh", "-c", attempts[2]]).returncode == 0
    assert run.wait(30) == 0 and (world.workspace / "verdict").read_text() == "200 \n"
    os.write(slave, b"end")
    screen = b""
    while not screen.endswith(b"end"):
        screen += os.read(master, 65536)
    assert not re.search(rf"{ask['id']}|/b/held|\[d]eny", screen.decode())
    os.close(slave)
    os.close(master)
