"""OpenSSH and git, through `ssh:` rules to a real sshd."""

import os
import shutil
import subprocess

import pytest
from daemons import Sshd, daemon_folder
from isolation import both_users
from servers import Peer, greet
from test_live_rules import Shell, allow
from world import need, wait_until

HOST = "git.example.test"
SERVER, LOGIN = f"{HOST}:22", f"guest@{HOST}"
GIT = "git -c user.name=a -c user.email=a@example.test"
COMMIT = f"{GIT} commit -q --allow-empty -m"
CLONE = f"git clone -q {LOGIN}:acme/site.git site && cd site"

TUNNEL = """
    import os, select, socket, sys
    proxy = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
    proxy.sendall(open("request", "rb").read())
    head = b""
    while not head.endswith(b"\\r\\n\\r\\n"):
        head += proxy.recv(1) or sys.exit()
    while True:
        for fd in select.select([0, proxy.fileno()], [], [])[0]:
            os.write(1 if fd else proxy.fileno(), os.read(fd, 4096) or sys.exit())
"""


class Remote:
    """An sshd with two repositories, and a rule for it in the world's policy."""

    def __init__(self, world, folder, options, port):
        self.world, self.folder, self.options, self.port = world, folder, options, port
        self.sh(
            f"git init -q -b main first && cd first && {COMMIT} one && cd .. &&"
            "for name in site other; do git clone -q --bare first acme/$name.git; done"
        )
        self.private_key = (folder / "user").read_text()
        self.key_file = world.write(world.home / ".ssh/id_ed25519", self.private_key)
        self.key_file.chmod(0o600)
        self.host_key = (folder / "host.pub").read_text()
        self.know(f"{HOST} {self.host_key}")
        self.credential = {"from": "file:~/.ssh/id_ed25519", "hosts": [SERVER]}
        self.rule = {"ssh": f"guest@{SERVER}"}
        world.policy["credentials"]["deploy"] = self.credential
        world.task["credentials"].append("deploy")
        world.task["allow"].append(self.rule)
        world.connect(SERVER, port)

    def sh(self, script):
        return subprocess.check_output(["sh", "-c", script], text=True, **self.options).strip()

    def know(self, text):
        return self.world.write(self.world.home / ".ssh/known_hosts", text)

    def refs(self):
        return self.sh("git -C acme/site.git for-each-ref --format='%(refname:short)'").split()

    def new_key(self, *flags):
        self.sh(f"rm -f new new.pub; ssh-keygen -q -f new {' '.join(flags)}")
        return (self.folder / "new").read_text(), (self.folder / "new.pub").read_text()


@pytest.fixture
def remote(world):
    need("ssh")
    with daemon_folder() as (folder, options), Sshd(folder, options) as server:
        server.command += ["-oAcceptEnv=GIT_PROTOCOL"]
        server.command.insert(1, "-oDisableForwarding=no")
        yield Remote(world, folder, options, server.port)


def requests(world, decision):
    found = world.records("request", scheme="ssh", decision=decision)
    return [f"{each['reason']} {each['method']} {each['path'][1:]}".strip() for each in found]


@both_users
@pytest.mark.hostile_input
def test_by_default_git_fetches_and_nothing_else_runs(world, remote):
    result = world.run(
        f"{CLONE} && git log --format=%s; {COMMIT} two; git push origin main;"
        f"ssh {LOGIN} touch ran; ssh -T {LOGIN} </dev/null; sftp -b /dev/null {LOGIN};"
        f"ssh {LOGIN} \"git-upload-pack 'acme/site.git'; touch ran\";"
        f"ssh -W localhost:{remote.port} {LOGIN}; git ls-remote root@{HOST}:acme/site.git;"
        f"ssh -N -o ExitOnForwardFailure=yes -R 0:localhost:1 {LOGIN}"
    )
    assert result.stdout == "one\n", result.stderr
    assert "-> main (keymoat: git-denied: this repository may only be fetched)" in result.stderr
    assert f"this command is not allowed at guest@{SERVER}" in result.stderr
    assert "not 'root'" in result.stderr
    assert not (remote.folder / "ran").exists()
    assert remote.sh("git -C acme/site.git log --format=%s") == "one"
    assert requests(world, "allow") == [
        f"allowed EXEC git-{service}-pack 'acme/site.git'" for service in ("upload", "receive")
    ]
    kinds = [line.split()[1] for line in requests(world, "deny")]
    assert kinds == "EXEC EXEC SHELL SUBSYSTEM EXEC FORWARD EXEC LISTEN".split()
    assert world.records("request", scheme="ssh")[0]["credentials"] == ["deploy"]


@pytest.mark.hostile_input
def test_git_rules_hold_for_each_ref(world, remote):
    remote.rule["git"] = {"repos": ["acme/site"], "push": ["agent/*"]}
    world.write("large", os.urandom(2 << 20))
    world.output(f"{CLONE} && mv ../large . && git add large && {COMMIT} two && git tag v1")
    attempts = [
        "git push origin HEAD:main",
        "git push origin HEAD:refs/heads/agent/both HEAD:main",
        "git push origin HEAD:refs/heads/agent/one",
        "git push origin v1",
        "git push origin :agent/one",
        f"git ls-remote {LOGIN}:acme/other.git",
        f"git ls-remote {LOGIN}:acme/site.git/../other.git",
        f"git clone -b agent/one {LOGIN}:acme/site.git ../again && cmp large ../again/large",
    ]
    works = world.what_works([f"cd site && {attempt}" for attempt in attempts])
    assert works == [f"cd site && {attempts[n]}" for n in (2, 7)]
    assert remote.refs() == ["agent/one", "main"]
    assert [each["refs"] for each in world.records("push")] == ["refs/heads/agent/one"]
    # The two refused packs did not leave.
    assert sum(each["bytes_sent"] for each in world.records("response")) < 3 << 20


@pytest.mark.hostile_input
def test_a_faulty_push_goes_no_further(world, remote):
    remote.rule["git"] = {"repos": ["acme/site"], "push": ["*"]}
    push = f"ssh {LOGIN} git-receive-pack acme/site.git >/dev/null; echo $?"
    result = world.run("".join(f"printf {text} | {push};" for text in ("zzzz", "00ffab", "0000")))
    assert result.stdout.split() == ["255", "255", "0"]
    assert "faulty packet" in result.stderr and "cut short" in result.stderr


@pytest.mark.hostile_input
def test_only_the_throw_away_key_gets_in(world, remote):
    probe = world.probe(
        f"""
        import socket
        for junk in (b"x" * 9000, b"SSH-2.0-a\\r\\n" + b"\\xff" * 9000):
            with socket.create_connection(("{HOST}", 22), 10) as peer:
                peer.sendall(junk)
                try:
                    while peer.recv(4096):
                        pass
                except ConnectionError:
                    pass
        """
    )
    ssh = "ssh -F /dev/null -o UserKnownHostsFile=/run/keymoat/ssh/known_hosts -i"
    attempts = [probe, "ssh-keygen -q -t ed25519 -N '' -f own"] + [
        f"GIT_SSH_COMMAND='{ssh} {key}' git ls-remote {LOGIN}:acme/site.git"
        for key in ("/run/keymoat/ssh/identity", "own")
    ]
    assert world.what_works(attempts) == attempts[:3]


def test_listed_commands_run(world, remote):
    remote.rule["commands"] = ["cat", "echo *", "echo a >&2; exit 7", "subsystem:sftp"]
    data = world.write("sent", os.urandom(6 << 20)).read_bytes()
    result = world.run(
        f"ssh {HOST} cat <sent | (sleep 0.3; cat) >back; ssh {HOST} echo one two;"
        f"ssh {HOST} 'echo a >&2; exit 7'; echo $?; ssh {HOST} 'echo one; touch ran'; echo $?;"
        f"scp sent {HOST}:copy; git ls-remote {HOST}:acme/site.git"
    )
    assert result.stdout.split() == ["one", "two", "7", "255"], result.stderr
    assert result.stderr.startswith("a\n") and not (remote.folder / "ran").exists()
    assert (world.workspace / "back").read_bytes() == (remote.folder / "copy").read_bytes() == data


def test_a_shell_and_forwarding_when_listed(world, remote):
    port = world.servers.enter_context(Peer(greet)).port
    remote.rule["commands"] = ["shell", f"forward:127.0.0.1:{port}"]
    master = f"-o ControlMaster=auto -o ControlPath=/tmp/master -o ControlPersist=9 {LOGIN}"
    result = world.run(
        f"for n in 1 2; do echo echo shell $n | ssh -T {master}; done;"
        f"echo | ssh -W 127.0.0.1:{port} {LOGIN} | wc -c; ssh -W 127.0.0.1:{remote.port} {LOGIN}"
    )
    *shells, size = result.stdout.splitlines()[-3:]
    assert "shell 1" in result.stdout and shells[-1] == "shell 2" and int(size) > 0, result.stderr
    assert requests(world, "deny") == [f"command-denied FORWARD 127.0.0.1:{remote.port}"]


def test_a_terminal_is_passed_on(world, remote):
    remote.rule["commands"] = ["echo $TERM; test -t 0"]
    assert world.output(f"TERM=vt100 ssh -tt {LOGIN} 'echo $TERM; test -t 0'").endswith("vt100")


def test_the_host_is_verified_and_never_on_first_sight(world, remote):
    inside = Shell(world)
    fetch = f"git ls-remote {LOGIN}:acme/site.git"
    _, other = remote.new_key("-t ed25519 -N ''")
    for text, cause in {
        "": "no key of",
        f"*,!{HOST} {remote.host_key}": "no key of",
        f"{HOST} {other}": "has changed",
        f"{HOST} {remote.host_key}@revoked * {remote.host_key}": "is revoked",
    }.items():
        remote.know(text)
        assert cause in inside(fetch)
    assert requests(world, "allow") == []
    remote.know(f"# a comment\nbroken line\n{HOST}\t{remote.host_key}")
    assert "refs/heads/main" in inside(fetch)
    known = remote.know(f"{HOST} {remote.host_key}")
    assert world.execute(["ssh-keygen", "-H", "-f", known]).returncode == 0
    assert HOST not in known.read_text() and "refs/heads/main" in inside(fetch)


@both_users
def test_the_real_key_is_nowhere_inside(world, remote):
    remote.credential["from"] = f"file:{world.write('keys/deploy', remote.private_key)}"
    world.write("notes.txt", f"the key:\n{remote.private_key}")
    world.sandbox["home"] = str(world.folder / "kept")
    world.write(world.folder / "kept/.ssh/known_hosts", f"{HOST} {remote.host_key}")
    seen = world.output(
        "export GIT_TRACE_PACKET=1 GIT_SSH_COMMAND='ssh -vvv';"
        f"git clone {LOGIN}:acme/site.git 2>&1 || exit;"
        "env; cat /proc/[0-9]*/environ 2>&1; grep -rah '' . ~ /run/keymoat /etc/ssh /tmp; true"
    )
    assert "the key:" in seen and "BEGIN OPENSSH PRIVATE KEY" in seen
    secret = remote.private_key.splitlines()[4]  # the lines before it hold the public key
    assert secret not in seen + world.audit.read_text()
    world.refuses_to_start("would carry", flags=["--env", f"PART={secret}"])


@pytest.mark.parametrize("kind", ["-t rsa -b 2048 -m PEM", "-t ecdsa"])
def test_other_keys_and_ports(world, remote, kind):
    private, public = remote.new_key(kind, "-N ''")
    remote.key_file.write_text(private.replace("\n", "\r\n"))
    remote.credential["hosts"] = [f"{HOST}:2222"]
    known = world.write(world.folder / "hosts", f"[{HOST}]:2222 {remote.host_key}")
    remote.rule |= {"ssh": f"{LOGIN}:2222", "known_hosts": str(known), "credential": "deploy"}
    world.connect(f"{HOST}:2222", remote.port)
    inside = Shell(world)
    fetch = f"git ls-remote ssh://{LOGIN}:2222/~/acme/site.git"
    assert "does not accept the key 'deploy'" in inside(fetch)
    (remote.folder / "user.pub").write_text(public)
    assert "refs/heads/main" in inside(fetch)


def test_a_key_that_cannot_be_used_stops_the_run(world, remote):
    remote.key_file.write_text(remote.new_key("-t ed25519 -a 1 -N made-up")[0])
    world.refuses_to_start("has a passphrase")
    remote.key_file.write_text(remote.host_key)
    world.refuses_to_start("is not an SSH private key")
    remote.credential["from"] = "ssh-agent:env"
    world.refuses_to_start("SSH_AUTH_SOCK is not set")
    world.task["credentials"].remove("deploy")
    world.refuses_to_start("the task has no SSH key")


def test_the_hosts_agent_signs_and_stays_outside(world, remote):
    path = world.workspace / "agent"
    world.env["SSH_AUTH_SOCK"] = str(path)
    remote.credential["from"] = "ssh-agent:env"
    world.spawn([need("ssh-agent"), "-D", "-a", path])
    wait_until(path.exists)
    inside = Shell(world)
    fetch = f"git ls-remote {LOGIN}:acme/site.git"
    assert "does not accept the key" in inside(fetch)
    assert world.execute(["ssh-add", remote.key_file]).returncode == 0
    # The steps of a login depend on how soon the server answers.
    assert all("refs/heads/main" in inside(fetch) for _ in range(10))
    assert inside("SSH_AUTH_SOCK=$PWD/agent ssh-add -l >/dev/null 2>&1; echo $?") == "2"


def test_a_rule_can_be_added_to_a_run(world, remote):
    world.task["allow"].remove(remote.rule)
    world.task["credentials"].remove("deploy")
    remote.credential["hosts"].append("second.example.test:22")
    world.connect("second.example.test:22", remote.port)
    remote.know(f"*.example.test {remote.host_key}")
    inside = Shell(world, ["--key", "deploy"])
    fetch = "git ls-remote guest@second.example.test:acme/site.git"
    assert "not 'guest'" in inside(fetch)
    allow(world, "ssh:guest@second.example.test:22")
    assert "refs/heads/main" in inside(fetch)


def test_a_key_can_be_added_to_a_run(world, remote):
    world.task["allow"].remove(remote.rule)
    world.task["credentials"].remove("deploy")
    inside = Shell(world)
    fetch = f"git ls-remote {LOGIN}:acme/site.git"
    assert "refs/heads/main" not in inside(fetch)
    allow(world, "key:deploy")
    allow(world, f"ssh:{LOGIN}:22")
    assert "refs/heads/main" in inside(fetch)


def leave_the_login_to_the_git_flag(world, remote):
    world.policy["credentials"].pop("deploy")
    world.task["allow"].remove(remote.rule)
    world.task["credentials"].remove("deploy")
    start = f"git init -q && git remote add origin {LOGIN}:acme/site.git"
    assert world.execute(["sh", "-c", start]).returncode == 0


@pytest.mark.parametrize("port", [22, 2222])
def test_the_git_flag_takes_the_users_key(world, remote, port):
    leave_the_login_to_the_git_flag(world, remote)
    world.connect(f"{HOST}:{port}", remote.port)
    remote.know(f"{HOST},[{HOST}]:2222 {remote.host_key}")
    world.write(world.home / ".ssh/config", f"Port {port}\nIdentityFile {remote.key_file}\n")
    assert world.execute(["sh", "-c", f"{COMMIT} new"]).returncode == 0
    attempts = [f"git push -f origin HEAD:refs/heads/{name}" for name in ("agent/a", "main")]
    attempts.append(f"git ls-remote {LOGIN}:acme/other.git")
    assert world.what_works(attempts, flags=["--git", "push=agent/*"]) == attempts[:1]


@pytest.mark.parametrize("setting", ["UserKnownHostsFile", "GlobalKnownHostsFile"])
def test_the_git_flag_finds_the_servers_key_where_ssh_would(world, remote, setting):
    leave_the_login_to_the_git_flag(world, remote)
    remote.know("")
    known = world.write("our hosts", f"the_forge {remote.host_key}")
    attempts = ["git ls-remote", "echo >> 'our hosts'"]

    def what_works_with(lines):
        world.write(world.home / ".ssh/config", f"IdentityFile {remote.key_file}\n{lines}")
        return world.what_works(attempts, flags=["--git", "fetch"])

    files, alias = f'{setting} /dev/null "{known}"\n', "HostKeyAlias the_forge\n"
    assert what_works_with(files + alias) == attempts[:1]
    assert what_works_with(files) == []
    assert what_works_with(alias) == attempts[1:]


def test_the_git_flag_trusts_no_file_that_ssh_would_not_or_that_a_sandbox_could_make(world, remote):
    def configure(lines):
        world.write(world.home / ".ssh/config", f"IdentityFile {remote.key_file}\n{lines}\n")

    def can_fetch():
        return world.run("git ls-remote", flags=["--git", "fetch"]).returncode == 0

    leave_the_login_to_the_git_flag(world, remote)
    configure("")
    assert can_fetch()
    _, other_key = remote.new_key("-t ecdsa", "-N ''")
    pinned = world.write(world.folder / "pinned", f"{HOST} {other_key}")
    configure(f"UserKnownHostsFile {pinned}")
    assert not can_fetch()
    configure("UserKnownHostsFile /dev/null\nStrictHostKeyChecking no")
    assert can_fetch()
    configure(f"UserKnownHostsFile {world.workspace}/absent")
    world.refuses_to_start(f"{world.workspace}/absent", flags=["--git", "fetch"])
    configure("UserKnownHostsFile none\nGlobalKnownHostsFile /dev/null")
    world.refuses_to_start("no file of known hosts", flags=["--git", "fetch"])


@pytest.mark.parametrize("is_in_system_file", [True, False])
def test_the_git_flag_reads_the_users_settings_and_the_systems(world, remote, is_in_system_file):
    leave_the_login_to_the_git_flag(world, remote)
    remote.know("")
    # The path holds that of the user's own ~/.ssh, but not at its start.
    known = world.write(f"../backup{world.home}/.ssh/known_hosts", f"{HOST} {remote.host_key}")
    own = world.write(world.home / ".ssh/config", f"IdentityFile {remote.key_file}\n")
    system = world.write("../ssh_config", "")
    uid = os.geteuid() if world.uid is None else world.uid
    accounts = world.write("../passwd", f"user:x:{uid}:{uid}::{world.home}:/bin/sh\n")
    world.mount_over({"/etc/passwd": accounts, "/etc/ssh/ssh_config": system})
    assert world.what_works(["git ls-remote"], flags=["--git", "fetch"]) == []
    with open(system if is_in_system_file else own, "a") as settings:
        print(f"GlobalKnownHostsFile {known}", file=settings)
    assert "refs/heads/main" in world.output("git ls-remote", flags=["--git", "fetch"])


def test_the_git_flag_is_suggested_and_takes_the_agent_that_ssh_would(world, remote):
    leave_the_login_to_the_git_flag(world, remote)
    path = world.folder / "agent"
    world.spawn([need("ssh-agent"), "-D", "-a", path])
    wait_until(path.exists)
    world.write(world.home / ".ssh/config", f"IdentityAgent {path}\nIdentityFile {path}.none\n")
    start = f"SSH_AUTH_SOCK={path} ssh-add {remote.key_file}"
    assert world.execute(["sh", "-c", start]).returncode == 0
    assert "pass --git fetch" in world.run("git ls-remote").stderr
    assert "refs/heads/main" in world.output("git ls-remote", flags=["--git", "fetch"])


def test_libssh_is_loaded_only_for_an_ssh_key(world, remote):
    def is_loaded():
        result = world.run("true", env=world.env | {"LD_DEBUG": "files"})
        assert result.returncode == 0
        return "libssh.so" in result.stderr

    assert is_loaded()
    world.policy["credentials"].pop("deploy")
    world.task["allow"].remove(remote.rule)
    world.task["credentials"].remove("deploy")
    assert not is_loaded()


def test_review(world, remote):
    def keymoat(command, *arguments):
        return world.keymoat(command, "--policy", world.policy_file, *arguments).stdout

    url = f"ssh://{LOGIN}:22"
    assert "key:  deploy" in keymoat("explain", "EXEC", f"{url}/git-upload-pack 'a/b.git'")
    assert "command-denied" in keymoat("explain", "SHELL", url)
    assert "--allow ssh:git@a.test:22" in keymoat("explain", "CONNECT", "ssh://git@a.test")
    flow = keymoat("check", "--flow")
    assert f"-> guest@{SERVER}: git's commands" in flow and "risks: none" in flow
    world.output(f"git ls-remote {LOGIN}:acme/site.git")
    before = shutil.copy(world.policy_file, world.folder / "before.yaml")
    remote.rule["commands"] = ["shell"]
    assert "allows 'shell'" in keymoat("check", "--against", before)
    assert "may run anything" in keymoat("check", "--flow")
    remote.rule["host_key_alias"] = "other"
    assert "trusts the host key of other" in keymoat("check", "--against", before)
    with_alias = shutil.copy(world.policy_file, world.folder / "with-alias.yaml")
    del remote.rule["host_key_alias"]
    assert "trusts" in keymoat("check", "--against", with_alias)
    replay = world.keymoat("audit", "replay", world.audit, "--policy", world.policy_file)
    assert "command-denied" in replay.stdout


def ssh_outside(world, grant, *arguments):
    """Starts ssh as a holder of the grant that has no sandbox."""
    if not (world.workspace / "request").exists():  # another ssh may be reading them
        world.write("tunnel.py", TUNNEL)
        world.write("request", grant.connect_request(SERVER))
    options = "-F /dev/null -o UserKnownHostsFile=/dev/null -o StrictHostKeyChecking=no"
    proxy = f"ProxyCommand=python3 tunnel.py {grant.port}"
    words = ["ssh", *options.split(), "-o", proxy, *arguments]
    return world.spawn(words, env=world.env | {"SHELL": "/bin/sh"})


def echoes(process):
    print("there", file=process.stdin, flush=True)
    return process.stdout.readline() == "there\n"


@pytest.mark.threads_meet
def test_a_reload_and_a_revocation_end_a_command(world, remote, serve):
    remote.rule["commands"] = ["cat", "cat -u"]
    server = serve()
    grant = server.grant()
    one, other = (ssh_outside(world, grant, LOGIN, command) for command in ("cat", "cat -u"))
    assert echoes(one) and echoes(other)
    remote.rule["commands"].remove("cat")
    server.reload()
    assert one.wait(20) == 255 and echoes(other)
    server.output("grant", "revoke", grant.id)
    assert other.wait(20) == 255
