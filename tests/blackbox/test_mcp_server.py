"""`keymoat mcp`, and another's MCP server under `keymoat run`."""

import base64
import json
import shutil
import signal

import pytest
from clients import CLIENTS, bring
from isolation import kinds
from mcp_clients import (
    STATELESS,
    TOKEN,
    HttpClient,
    StdioClient,
    mcp_command,
    message,
    mirrored,
    stateless,
    tool_call,
)
from world import API, BEARER, CURL, MIB, need, wait_until

TOOLS = ["run_command", "read_file", "write_file", "edit_file", "list_folder"]
PING = message("ping")
SLEEP = "touch started; sleep 100"


@pytest.fixture
def client(world):
    return StdioClient(world)


@pytest.fixture
def web(world):
    world.env["KEYMOAT_MCP_TOKEN"] = TOKEN
    return HttpClient(world)


def run_agent(world, model_origin, script, *server):
    """`script` stands in for the model: it yields each call, and is sent the result's text."""

    def model(handler):
        asked = json.loads(handler.body())
        text = asked["results"][-1]["content"][0]["text"] if asked["results"] else None
        try:
            name, arguments = script.send(text)
            assert name in [tool["name"] for tool in asked["tools"]]
            reply = {"call": {"name": name, "arguments": arguments}}
        except StopIteration as end:
            reply = {"answer": end.value}
        except AssertionError as failure:
            reply = {"answer": f"failed: {failure}"}
        handler.reply(json.dumps(reply).encode())

    model_origin.routes["/model"] = model
    url = f"http://127.0.0.1:{model_origin.port}/model"
    result = world.execute([need("node"), bring(world, "mcp_agent.mjs"), url, *server])
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def repair_and_report():
    assert "sum.sh" in (yield "list_folder", {"path": "app"})
    assert (yield "run_command", {"command": "sh sum.sh", "cwd": "app"}) == "-1\n[exit status 0]"
    line = (yield "read_file", {"path": "app/sum.sh"}).split("\t")[1]
    yield "edit_file", {"path": "app/sum.sh", "old_text": line, "new_text": line.replace("-", "+")}
    report = f"{CURL} {BEARER} {API}/sum/$(sh app/sum.sh)"
    yield "write_file", {"path": "new/report.sh", "content": report}
    return (yield "run_command", {"command": "sh new/report.sh"}).split()[0]


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_the_official_client_completes_a_task(
    request, world, packages, origin, plain_origin, transport
):
    world.write("app/sum.sh", "echo $((2 - 3))\n")
    server = mcp_command(world) if transport == "stdio" else [request.getfixturevalue("web").url]
    assert run_agent(world, plain_origin, repair_and_report(), *server) == "200"
    assert (world.workspace / "app/sum.sh").read_text() == "echo $((2 + 3))\n"
    seen = [(r.target, r.headers["Authorization"]) for r in origin.requests]
    assert seen == [("/sum/5", f"Bearer {world.key}")]
    assert not any(world.key.encode() in r.body for r in plain_origin.requests)
    called = [record["kind"] for record in world.records("call")]
    assert called == "list exec read read write write exec".split()


def test_a_wrapped_server_holds_only_a_fake(world, packages, origin, plain_origin):
    def script():
        return (yield "notes", {})

    shutil.copy(CLIENTS / "peers/mcp_stdio_server.mjs", world.workspace)
    server = world.command("node", "mcp_stdio_server.mjs")
    answer = run_agent(world, plain_origin, script(), *server)
    assert json.loads(answer)["status"] == 200
    assert json.loads(answer)["environment"]["API_KEY"] and world.key not in answer
    assert [r.headers["Authorization"] for r in origin.requests] == [f"Bearer {world.key}"]


def test_both_eras(client):
    for asked in ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", STATELESS):
        result = client.ask(message("initialize", protocolVersion=asked))["result"]
        assert result["protocolVersion"] == min(asked, "2025-11-25")
    found = client.ask(stateless(message("server/discover")))["result"]
    assert STATELESS in found["supportedVersions"] and found["capabilities"] == {"tools": {}}
    listed = client.ask(stateless(message("tools/list")))["result"]
    assert [tool["name"] for tool in listed["tools"]] == TOOLS
    assert [t["name"] for t in listed["tools"] if t["annotations"]["readOnlyHint"]] == [
        "read_file",
        "list_folder",
    ]
    assert {"ttlMs", "cacheScope"} <= set(found) & set(listed)
    assert client.ask(stateless(tool_call("list_folder")))["result"]["resultType"] == "complete"
    error = client.ask(stateless(message("tools/list"), "1900-01-01"))["error"]
    assert error["code"] == -32022 and error["data"]["supported"] == found["supportedVersions"]


@pytest.mark.hostile_input
def test_faulty_messages_do_not_end_the_server(client):
    padded = json.dumps(PING).ljust(16 * MIB)
    for faulty, code in [
        ("{", -32700),
        ("7", -32600),
        ([], -32600),
        (PING | {"id": None}, -32600),
        (padded + " ", -32600),
        (message("resources/list"), -32601),
        (stateless(PING), -32601),
        (message("server/discover"), -32602),
        (tool_call("missing"), -32602),
        (message("tools/call", name="list_folder", arguments=[]), -32602),
    ]:
        assert client.ask(faulty)["error"]["code"] == code
    assert client.ask(padded)["result"] == {}
    batch = [PING, message("notifications/initialized", None), tool_call("list_folder", "b")]
    assert [reply["id"] for reply in client.ask(batch)] == [1, "b"]
    assert "must be given" in client.error("run_command")
    assert "did you mean 'path'" in client.error("read_file", paht="a")
    assert "must be text" in client.error("read_file", path=7)


def test_commands(client):
    said = client.error("run_command", command=r"cat; printf 'a\377'; echo b >&2; exit 3")
    assert said == "a\\xff\n[stderr]\nb\n[exit status 3]"
    assert "cut" not in client.text("run_command", command="yes | head -c 32768")
    assert "[1 bytes were cut here]" in client.text("run_command", command="yes | head -c 32769")
    said = client.text("run_command", command="seq 200000")
    assert said.startswith("1\n") and said.endswith("\n200000\n[exit status 0]")
    said = client.error("run_command", command="echo so far; sleep 100", timeout_seconds=4)
    assert said.startswith("so far\n") and "ended after 4s" in said
    assert "1 to 3600" in client.error("run_command", command=":", timeout_seconds=3601)
    assert "64KiB" in client.error("run_command", command="#" * 65537)
    client.text("run_command", command="#" * 65536, timeout_seconds=3600)
    assert "missing" in client.error("run_command", command=":", cwd="missing")


def test_reading(world):
    image = b"\x89PNG\r\n\x1a\n\0"
    files = {"lines": b"a\nb\xe9\nc", "empty": b"", "binary": b"a\0", "wide": b"x" * 5000}
    for name, content in (files | {"image": image, "huge": image.ljust(3 * MIB + 1)}).items():
        world.write(name, content)
    outside = world.write_private("outside", "text")
    client = StdioClient(world)
    assert client.text("read_file", path="lines") == "1\ta\n2\tb\\xe9\n3\tc\n"
    said = client.text("read_file", path="lines", offset=2, limit=1)
    assert said == "2\tb\\xe9\n[there is more; go on with offset 3]"
    assert "ends at line 3" in client.error("read_file", path="lines", offset=4)
    assert "empty" in client.text("read_file", path="empty")
    assert "904 bytes were cut" in client.text("read_file", path="wide")
    assert "binary" in client.error("read_file", path="binary")
    assert "3MiB" in client.error("read_file", path="huge")
    assert "not a regular file" in client.error("read_file", path=".")
    assert "no file" in client.error("read_file", path=str(outside))
    assert "lines" in client.error("list_folder", path="lines")
    [shown] = client.ask(tool_call("read_file", path="image"))["result"]["content"]
    assert (shown["mimeType"], base64.b64decode(shown["data"])) == ("image/png", image)


@kinds("namespace", "namespace-root", "gvisor")
def test_an_edit_keeps_every_other_byte(world):
    cases = [
        (b"\xef\xbb\xbfa\xff\xe9 b", "b", "\u2603", b"\xef\xbb\xbfa\xff\xe9 \xe2\x98\x83"),
        (b"a\r\nb\r\nc", "a\nb", "x\ny\r\nz", b"x\r\ny\r\nz\r\nc"),
        (b"a\r\nb\nc\r\n", "b\n", "x\ny\n", b"a\r\nx\ny\nc\r\n"),
        (b"all", "all", "", b""),
        (b"aaa", "aa", "b", None),
        (b"abc", "x", "y", None),
        (b"abc", "", "y", None),
        ("abc".encode("utf-16"), "a", "xy", None),
    ]
    paths = [world.write_program(world.workspace / f"f{n}", c[0]) for n, c in enumerate(cases)]
    client = StdioClient(world)
    for path, (before, old, new, after) in zip(paths, cases):
        client.text("edit_file", after is None, path=path.name, old_text=old, new_text=new)
        assert path.read_bytes() == (before if after is None else after)
        assert path.stat().st_mode & 0o777 == 0o755
    client.text("edit_file", path="f4", old_text="a", new_text="aa", replace_all=True)
    assert client.text("run_command", command="cat f4").startswith("aaaaaa\n")


@kinds("namespace", "namespace-root")
@pytest.mark.parametrize("each, whole", [(">> f", ""), ("", ">> f")])
def test_an_edit_loses_nothing_that_a_command_appends_meanwhile(world, client, each, whole):
    client.text("write_file", path="f", content="<0>\n")
    loop = f"for n in $(seq 300); do echo $n {each}; sleep 0.00$((n % 10)); done {whole}"
    client.send(tool_call("run_command", "appending", command=loop))
    edits, is_appending = 0, True
    while is_appending:
        reply = client.ask(tool_call("edit_file", path="f", old_text=">", new_text="+>"))
        if reply["id"] == "appending":
            reply, is_appending = client.receive(), False
        result = reply["result"]
        assert not result["isError"] or "keeps changing" in result["content"][0]["text"]
        edits += not result["isError"]
    first, *numbers = (world.workspace / "f").read_text().split()
    assert numbers == [str(n + 1) for n in range(300)]
    assert edits > 0 and first == "<0" + "+" * edits + ">"


def test_a_file_that_another_program_holds_open_can_be_edited(world, client):
    client.text("write_file", path="f", content="old")
    with (world.workspace / "f").open() as held:
        client.text("edit_file", path="f", old_text="old", new_text="new")
        assert held.read() == "new"


def test_the_limits_of_writing(world, client):
    assert "4MiB" in client.error("write_file", path="big", content="x" * (4 * MIB + 1))
    client.text("write_file", path="big", content="y".ljust(4 * MIB))
    assert "4MiB" in client.error("edit_file", path="big", old_text="y", new_text="yy")
    assert (world.workspace / "big").stat().st_size == 4 * MIB
    assert "Read-only" in client.error("write_file", path="/usr/made-up", content="x")


def test_changes_keep_their_order_and_outlast_cancellation(world, client):
    client.send(
        tool_call("write_file", "first", path="f", content="0"),
        message("notifications/cancelled", None, requestId="first"),
        *(
            tool_call("edit_file", n, path="f", old_text=f"{n}", new_text=f"{n + 1}")
            for n in range(9)
        ),
        tool_call("read_file", "last", path="f"),
    )
    replies = {reply["id"]: reply["result"] for reply in (client.receive() for _ in range(10))}
    assert replies["last"]["content"][0]["text"] == "1\t9\n" and "first" not in replies


def test_a_real_key_stays_out(world, client):
    def attempts(value):
        yield "run_command", {"command": f"echo {value} > a"}
        yield "write_file", {"path": "b", "content": f"key={value}"}
        yield "write_file", {"path": f"{value}/c", "content": ""}
        yield "run_command", {"command": ":", "cwd": value}
        yield "edit_file", {"path": "half", "old_text": "@", "new_text": value[20:]}

    client.text("write_file", path="half", content=world.key[:20] + "@")
    for name, arguments in attempts(world.key):
        said = client.error(name, **arguments)
        assert "real key" in said and world.key not in said
    assert world.key not in client.text("run_command", command="env; ls; cat half")
    assert world.key not in world.audit.read_text()
    for name, arguments in attempts("an-ordinary-word-of-some-length"):
        client.text(name, **arguments)


@pytest.mark.hostile_input
def test_calls_run_side_by_side_and_can_be_cancelled(world, client):
    client.send(*(tool_call("run_command", n, command="sleep 100") for n in range(100, 131)))
    client.text("list_folder")
    client.send(tool_call("run_command", 131, command="sleep 100"))
    assert "32 calls" in client.error("list_folder")
    client.send(*(message("notifications/cancelled", None, requestId=n) for n in range(100, 132)))
    assert client.ask(PING)["id"] == 1
    count = "cat /proc/[0-9]*/comm 2>/dev/null | grep -c sleep; true"
    wait_until(lambda: client.text("run_command", command=count).startswith("0\n"))
    assert world.finish(client.process).stdout == ""


@pytest.mark.parametrize("how", [None, signal.SIGTERM, signal.SIGINT])
def test_it_ends_cleanly(world, client, how):
    said = client.text("run_command", command=f"{CURL} https://evil.example.test")
    assert said.startswith("403")
    client.send(tool_call("run_command", command=SLEEP))
    wait_until((world.workspace / "started").exists)
    if how:
        client.process.send_signal(how)
        client.process.wait(20)
    result = world.finish(client.process)
    assert (result.returncode, result.stdout) == (0, "")
    assert "refused" in result.stderr and "evil.example.test" in result.stderr
    assert len(world.records("return")) == 2 and world.records()[-1]["event"] == "exit"
    assert world.keymoat("audit", "verify", world.audit).returncode == 0


def test_requests_from_a_file_are_answered(world):
    with world.write_private("requests", json.dumps(PING)).open() as requests:
        result = world.execute(mcp_command(world), stdin=requests)
    assert (result.returncode, json.loads(result.stdout)["result"]) == (0, {})


def test_it_is_a_run_like_any_other(world, client):
    fetch = f"{CURL} https://evil.example.test"
    assert client.text("run_command", command=fetch).startswith("403")
    assert "keymoat mcp" in world.keymoat("ps").stdout
    assert world.keymoat("allow", "evil.example.test").returncode == 0
    assert client.text("run_command", command=fetch).startswith("200")


def test_who_is_let_in(web):
    own = f"localhost:{web.port}"
    for headers, status in [
        ({}, 200),
        ({"Authorization": None}, 401),
        ({"Authorization": f"Bearer {TOKEN}x"}, 401),
        ({"Authorization": f"bearer {TOKEN}"}, 200),
        ({"Host": own, "Origin": f"http://{own}"}, 200),
        ({"Host": f"evil.example.test:{web.port}"}, 403),
        ({"Origin": "http://evil.example.test"}, 403),
        ({"Host": f"192.0.2.1:{web.port}"}, 403),
        ({"Origin": "null"}, 403),
        ({"Content-Type": "text/plain"}, 415),
        ({"Content-Length": str(16 * MIB + 1)}, 413),
        ({"MCP-Protocol-Version": "1900-01-01"}, 400),
        ({"MCP-Protocol-Version": "2025-06-18"}, 200),
    ]:
        assert web.post(PING, headers)[0] == status, headers
    assert web.post(PING, method="GET")[0] == 405 and web.post(PING, path="/")[0] == 404
    assert web.post(message("notifications/initialized", None)) == (202, None)


def test_stateless_headers_must_match_the_body(web):
    call = stateless(tool_call("list_folder"))
    for name in mirrored(call):
        for value in (None, "other"):
            status, reply = web.post(call, mirrored(call) | {name: value})
            assert (status, reply["error"]["code"]) == (400, -32020)
    for name in ("list_folder", "=?base64?bGlzdF9mb2xkZXI=?="):
        assert web.post(call, mirrored(call) | {"Mcp-Name": name})[0] == 200
    assert web.post(stateless(PING), mirrored(PING))[0] == 404
    assert web.post(PING, mirrored(PING))[1]["error"]["code"] == -32602


@pytest.mark.hostile_input
def test_cancellation_over_http(world, web):
    web.post(message("initialize"))
    session = {"Mcp-Session-Id": web.headers["Mcp-Session-Id"]}
    call = tool_call("run_command", command=SLEEP)
    waiting = web.start(call, session)
    leaving = web.start(stateless(call), mirrored(call))
    wait_until(lambda: len(world.records("call")) == 2)
    cancel = message("notifications/cancelled", None, requestId=1)
    web.post(cancel, {"Mcp-Session-Id": "another"})
    web.post(PING)
    assert not world.records("return")
    web.post(cancel, session)
    assert waiting.getresponse().read() == b""
    leaving.close()
    wait_until(lambda: len(world.records("return")) == 2)


def test_the_token_stays_out(world):
    world.write("token", TOKEN + "\r\n")
    web = HttpClient(world, "--token-file", "token")
    for command, expected in (("cat token; env; echo done", "done"), (f"echo {TOKEN}", "token")):
        said = json.dumps(web.post(tool_call("run_command", command=command)))
        assert expected in said and TOKEN not in said
    web.process.terminate()
    assert TOKEN not in web.said + world.finish(web.process).stderr + world.audit.read_text()
    world.env["KEYMOAT_MCP_TOKEN"] = TOKEN
    flags = ["--listen", "127.0.0.1:0", "--env", "KEYMOAT_MCP_TOKEN"]
    assert "server's token" in world.execute(mcp_command(world, *flags)).stderr


def test_a_token_is_made_unless_none_is_wanted(world):
    web = HttpClient(world)
    made = web.said.split("the token is ")[1].split()[0]
    assert web.post(PING)[0] == 401
    assert web.post(PING, {"Authorization": f"Bearer {made}"})[0] == 200
    world.audit = world.folder / "second.jsonl"
    assert HttpClient(world, "--no-token").post(PING, {"Authorization": None})[0] == 200


def test_mistakes_in_flags(world):
    world.write("short", "word")
    for flags, said in [
        (["--listen", "example.test:0"], "loopback"),
        (["--listen", "127.0.0.1:0", "--token-file", "short"], "at least 16"),
        (["--no-token"], "need --listen"),
        (["--audit", "-"], "standard output"),
    ]:
        result = world.keymoat("mcp", *flags)
        assert (result.returncode, result.stdout) == (2, "") and said in result.stderr
