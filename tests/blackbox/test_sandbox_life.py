"""A served sandbox's life: creation, suspension, the warm pool, reloads and removal."""

import os
import threading
import time
from pathlib import Path

import pytest
from caps import CGROUP_LIMITS, cgroups_of
from isolation import both_users
from key_users import new_key
from sandbox_calls import file, refusal, sleepers, state
from serving import Exec, Server, seconds_until, with_cgroups
from world import API, BEARER, DOCS, despite_exits, is_running, wait_until


@both_users
def test_a_sandbox_is_like_one_of_run_and_lives_on(world, server, origin):
    first, second = server.create(env={"A": "a", "B": "b"}), server.create()
    script = f"pwd; ls -A; whoami; echo $A $B; touch made ~/made; curl -sS {BEARER} {API}"
    result = server.execute(first, script, env={"B": "c"})
    assert (result.status, result.stdout) == (0, "/workspace\nagent\na c\nok"), result.stderr
    assert origin.requests[0].headers["Authorization"] == f"Bearer {world.key}"
    assert server.execute(first, "ls made ~/made >&2 && echo $B").stdout == "b\n"
    assert server.execute(second, "ls -A . ~ | grep made; echo $A").stdout == "\n"
    fakes = {server.execute(box, "printf $API_KEY").stdout for box in (first, second)}
    assert len(fakes | {world.key}) == 3
    confinement = "grep -E '^(Cap|NoNewPrivs|Seccomp:|SigBlk|Groups)' /proc/self/status; id;"
    confinement += "ls /proc/self/fd; unshare -U true || echo refused; cat /proc/1/environ; true"
    world.audit = world.folder / "run.jsonl"
    assert server.execute(first, confinement).stdout.strip() == world.output(confinement)


def test_a_real_key_is_not_passed_in(world, server, sandbox):
    calls = [
        ("/v1/sandboxes", {"env": {"A": world.key}}),
        (f"/v1/sandboxes/{sandbox}/exec", {"command": ["env"], "env": {"A": world.key}}),
        (f"/v1/sandboxes/{sandbox}/exec", {"command": ["echo", world.key]}),
    ]
    for path, body in calls:
        reply = server.call("POST", path, body)
        assert refusal(reply) and world.key.encode() not in reply.body
    assert server.execute(sandbox, "echo $A", env={"A": new_key()}).stdout.startswith("sk-")


@both_users
def test_workspaces_and_overlays(world, server):
    direct = server.create(workspace=str(world.workspace))
    changed, untouched = (server.create(workspace=str(world.workspace), overlay=True) for _ in "12")
    assert server.execute(direct, "pwd; touch direct").stdout == f"{world.workspace}\n"
    assert server.execute(changed, "echo new > overlaid").status == 0
    assert (world.workspace / "direct").exists() and not (world.workspace / "overlaid").exists()
    removed = [server.api("DELETE", f"/v1/sandboxes/{box}") for box in (direct, changed, untouched)]
    assert [answer["changes"] for answer in removed] == [False, True, False]
    assert world.keymoat("changes", "list").stdout.split() == [changed]
    assert "+new" in world.keymoat("changes", "diff", changed).stdout


@both_users
def test_suspension_and_waking(server, sandbox):
    at = f"/v1/sandboxes/{sandbox}"
    command = Exec(server, sandbox, "setsid sleep 60 & echo ready; cat").expect("ready")
    assert refusal(server.call("POST", f"{at}/suspend")) == "conflict"
    command.end_input()
    command.finish()
    for method, path, body in (
        ("POST", f"{at}/resume", None),
        ("POST", f"{at}/exec", {"command": ["true"]}),
        ("PUT", file(sandbox, "a"), b"a"),
        ("GET", file(sandbox, "a"), None),
    ):
        wait_until(lambda: sleepers(server) == "S")
        assert [server.api("POST", f"{at}/suspend")["state"] for _ in "12"] == ["suspended"] * 2
        wait_until(lambda: sleepers(server) in ("T", "D"))  # stopped, or frozen
        assert server.api("GET", at)["state"] == "suspended"
        server.api(method, path, body)
        assert state(server, sandbox) == "running"
    server.api("POST", f"{at}/suspend")
    server.api("DELETE", at)
    wait_until(lambda: sleepers(server) == "")


def test_only_an_idle_sandbox_is_suspended(world):
    world.sandbox["idle"] = "300ms"
    with Server(world) as server:
        busy = server.create()
        command = Exec(server, busy, "cat")
        idle = server.create()
        for _ in range(2):
            wait_until(lambda: state(server, idle) == "suspended")
            assert server.execute(idle, "echo woken").stdout == "woken\n"
        assert state(server, busy) == "running"
        command.end_input()
        assert command.finish().status == 0
        wait_until(lambda: state(server, busy) == "suspended")


def test_the_end_of_a_sandboxes_life(world):
    world.policy["tasks"]["brief"] = {"sandbox": {"limits": {"time": "6s"}}}
    with Server(world) as server:
        lasting = server.api("POST", "/v1/sandboxes", {"ttl": "100h"})
        assert 99.9 * 3600 < seconds_until(lasting["expires"]) < 100 * 3600 + 2
        usual = server.api("POST", "/v1/sandboxes", {})
        assert 11.9 * 3600 < seconds_until(usual["expires"]) < 12 * 3600 + 2
        server.api("DELETE", f"/v1/sandboxes/{usual['id']}")
        assert server.call("POST", "/v1/sandboxes", {"ttl": "721h"}).status == 400
        # Each must live until the call that follows its creation has arrived.
        server.api("POST", f"/v1/sandboxes/{server.create(ttl='6s')}/suspend")
        lives = [{"ttl": "6s"}, {"task": "brief", "ttl": "1h"}]
        for command in [Exec(server, server.create(**fields), "cat") for fields in lives]:
            result = command.finish()
            assert result.status == 124 and result.cause
        wait_until(lambda: server.api("GET", "/v1/sandboxes") == {"sandboxes": [lasting]})


def test_a_sandbox_with_no_workspace_leaves_no_zombie(server):
    sandbox = server.create()
    assert server.execute(sandbox, "echo alive").stdout == "alive\n"
    wait_until(lambda: all(map(is_running, server.processes())))


def test_the_warm_pool(world):
    def namespaces():
        return despite_exits(lambda: {os.readlink(f"/proc/{p}/ns/pid") for p in server.processes()})

    def namespace(**fields):
        return server.execute(server.create(**fields), "readlink /proc/self/ns/pid").stdout.strip()

    world.sandbox["warm"] = 2
    with Server(world) as server:
        own = {os.readlink("/proc/self/ns/pid")}
        wait_until(lambda: len(namespaces() - own) == 2)
        ready = namespaces()
        assert server.api("GET", "/v1/sandboxes") == {"sandboxes": []}
        assert namespace(env={"A": "b"}) not in ready
        assert namespace(workspace=str(world.workspace)) not in ready
        assert namespace(ttl="1h", trace="warm") in ready
        wait_until(lambda: len(namespaces() - own) == 5)
        assert wait_until(lambda: server.records("exec", trace="warm"))

        world.sandbox["env"] = {"A": "after the reload"}
        server.reload()
        assert server.execute(server.create(), "echo $A").stdout == "after the reload\n"


def test_a_reload_gives_new_rules_and_keys_but_the_same_files(world, origin):
    world.credential["from"] = f"file:{world.write('../key', world.key)}"
    shown = world.write(world.folder / "shown/file", "shown")
    script = f"curl -sf {BEARER} {API} && echo; curl -sf {DOCS} && echo; cat {shown}"
    with Server(world) as server:
        sandbox = server.create()
        assert server.execute(sandbox, script).stdout == "ok\nok\n"
        world.task["allow"] = ["api.example.test"]
        world.sandbox["read"] = [str(shown.parent)]
        world.write("../key", second := new_key())
        server.reload()
        assert server.execute(sandbox, script).stdout == "ok\n"
        assert origin.requests[-1].headers["Authorization"] == f"Bearer {second}"
        assert server.execute(server.create(), script).stdout == "ok\nshown"


def test_narrowing_closes_a_sandboxes_streams(world, server, sandbox, origin):
    def chunks():
        yield b"begun!"
        finish.wait(60)

    origin.fallback, finish = lambda handler: handler.stream(chunks()), threading.Event()
    api, docs = (Exec(server, sandbox, f"curl -sN {url}").expect("begun!") for url in (API, DOCS))
    world.task["allow"] = ["api.example.test"]
    server.reload()
    assert docs.finish().status != 0
    finish.set()
    assert api.finish().status == 0


def test_a_reload_ends_a_sandbox_that_can_see_a_new_key_file(world, server):
    seeing, blind = server.create(workspace=str(world.workspace)), server.create()
    world.credential["from"] = f"file:{world.write('key', new_key())}"
    server.reload()
    wait_until(lambda: state(server, seeing) is None)
    assert server.execute(blind, f"curl -sf {BEARER} {API}").stdout == "ok"
    covered = server.create(workspace=str(world.workspace))
    assert server.execute(covered, "wc -c < key").stdout == "0\n"


def test_kill_on_ends_one_sandbox(world):
    world.task["monitor"] = {"kill_on": ["misplaced-credential"]}
    with Server(world) as server:
        guilty, other = server.create(), server.create()
        result = server.execute(guilty, f"curl {BEARER} {DOCS}; sleep 60")
        assert result.status == 137 and "misplaced-credential" in result.cause
        wait_until(lambda: state(server, guilty) is None)
        assert server.execute(other, f"curl -sf {BEARER} {API}").stdout == "ok"


@pytest.mark.measures_memory
@with_cgroups
def test_two_sandboxes_have_caps_of_their_own(world):
    def hold(mebibytes):
        return f"exec python3 -Sc 'held = b\"x\" * ({mebibytes} << 20); print(\"held\"); input()'"

    world.sandbox["limits"] = {"memory": "64MiB", "processes": 8, "disk": "8MiB"}
    world.sandbox["env"] = {"PYTHONUNBUFFERED": "1"}
    with Server(world) as server:
        first, second = server.create(), server.create()
        commands = [Exec(server, box, hold(40)).expect("held") for box in (first, second)]
        commands[0].write("\n")
        assert commands[0].finish().status == 0
        assert server.execute(first, hold(70)).status == 137
        commands[1].write("\n")
        assert commands[1].finish().status == 0
        within = "head -c 6M /dev/zero > a && for i in 1 2 3 4 5; do sleep 60 & done"
        assert [server.execute(box, within).status for box in (first, second)] == [0, 0]
        assert "No space" in server.execute(first, "head -c 3M /dev/zero > /tmp/b").stderr
        assert "fork" in server.execute(first, "for i in 1 2 3 4; do sleep 60 & done").stderr
        assert server.execute(second, "/bin/true").status == 0
    alerts = [r for r in server.records("alert") if r["kind"] in ("out-of-memory", "cap-reached")]
    assert {alert["run"] for alert in alerts} == {first}
    assert {alert["cap"] for alert in alerts} == set(world.sandbox["limits"])


def test_cycles_leave_nothing_behind(world, server):
    def cycle(number):
        fields = {"workspace": str(world.workspace), "overlay": True} if number % 3 == 0 else {}
        sandbox = server.create(**fields)
        script = "setsid sleep 60 &" + (f" curl -sf {BEARER} {API}" if number % 10 == 0 else "")
        assert server.execute(sandbox, script).status == 0
        if number % 2:
            server.api("POST", f"/v1/sandboxes/{sandbox}/suspend")
        server.api("DELETE", f"/v1/sandboxes/{sandbox}")

    def held():
        process = Path(f"/proc/{server.process.pid}")
        return {
            "descriptors": len(os.listdir(process / "fd")),
            "threads": len(os.listdir(process / "task")),
            "mounts": (process / "mountinfo").read_text().count(str(world.folder)),
            "processes": len(server.processes()),
            "cgroups": len(cgroups_of(server.process.pid)),
            "files": len(list(world.folder.rglob("*"))),
        }

    cycle(0)
    before = despite_exits(held)
    for number in range(1, 61):
        cycle(number)
    deadline = time.monotonic() + 20
    while grown := {kind: n for kind, n in despite_exits(held).items() if n > before[kind]}:
        assert time.monotonic() < deadline, (before, grown)
        time.sleep(0.05)


@pytest.mark.slow_when_sanitized
@with_cgroups
def test_cycles_with_caps_leave_nothing_behind(world):
    world.sandbox["limits"] = CGROUP_LIMITS
    with Server(world) as server:
        test_cycles_leave_nothing_behind(world, server)
