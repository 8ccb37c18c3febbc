"""The task's own sockets work and the host's stay closed, judged by the listeners themselves."""

import os
import select
import shlex
import shutil
import socket
import sys
import tarfile
import uuid
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest

from agent_runtime_kit._concurrency.engine import engine
from agent_runtime_kit._sandbox import layout, proof
from agent_runtime_kit._sandbox.backends.bubblewrap import find_bubblewraps
from agent_runtime_kit.adapter import Access
from tests.sandbox.support import boundary, opened

pytestmark = [
    pytest.mark.anyio,
    pytest.mark.skipif(not find_bubblewraps(), reason="Install bubblewrap."),
]
either_network = pytest.mark.parametrize("network", [False, True])
PRELUDE = """
import ctypes, errno, os, signal, struct, threading, time
from socket import *
def attempt(address, kind=SOCK_STREAM):
    with socket(AF_UNIX, kind) as client:
        return errno.errorcode.get(client.connect_ex(address), "connected")
def listening(address, kind=SOCK_STREAM, backlog=50):
    server = socket(AF_UNIX if isinstance(address, str) else AF_INET, kind)
    server.bind(address); server.listen(backlog)
    return server
def full(address):
    server = listening(address, backlog=0)
    first = socket(server.family); first.connect(server.getsockname())
    return server, first
"""


async def python(sandbox, program):
    command = shlex.join([sys.executable, "-c", PRELUDE + program])
    result = await sandbox.run(command, timeout=30)
    assert result.exit_code == 0, result.output
    return result.output.split()


@contextmanager
def untouched(address):
    with socket.socket(socket.AF_UNIX) as host:
        host.bind(address)
        host.listen()
        yield
        assert not select.select([host], [], [], 0)[0], "A connection reached the host."


@either_network
async def test_a_server_of_one_command_answers_the_next(network):
    addresses = ["own.sock", "/dev/shm/own.sock", f"\0{uuid.uuid4().hex}"]
    async with opened(boundary(network=network)) as sandbox:
        addresses.append(f"{sandbox.environment['TMPDIR']}/s")
        serve = f"""
servers = [listening(address) for address in {addresses}]
if not os.fork():
    for server in servers: server.accept()[0].sendall(b"hello")
"""
        await python(sandbox, serve)
        ask = f"""
for address in {addresses}:
    client = socket(AF_UNIX); client.connect(address); print(client.recv(5).decode())
"""
        assert await python(sandbox, ask) == ["hello"] * 4


async def test_an_own_socket_is_reached_by_any_name_and_fails_as_usual():
    program = """
server, packets = listening("a"), listening("p", SOCK_SEQPACKET)
os.mkdir("sub"); os.rename("a", "sub/b"); os.symlink("b", "sub/link"); os.chdir("sub")
print(attempt("b"), attempt("link"), attempt(f"/proc/self/fd/{os.open('.', os.O_PATH)}/b"))
thread = threading.Thread(target=lambda: print(attempt("../p", SOCK_SEQPACKET)))
thread.start(); thread.join()
ctypes.CDLL(None).prctl(4, 0)  # As ssh-agent closes its memory.
print(attempt("b")); server.close(); print(attempt("b"), attempt("missing"))
"""
    async with opened() as sandbox:
        assert await python(sandbox, program) == [*["connected"] * 5, "ECONNREFUSED", "ENOENT"]


async def test_multiprocessing_works():
    program = """
import multiprocessing
with multiprocessing.Manager() as manager: print(manager.list([7])[0])
with multiprocessing.get_context("forkserver").Pool(1) as pool: print(pool.apply(abs, [-8]))
"""
    async with opened() as sandbox:
        assert await python(sandbox, program) == ["7", "8"]


@pytest.mark.skipif(not shutil.which("node"), reason="Install Node.js.")
async def test_a_node_child_reaches_its_parents_pipe():
    Path("ipc.js").write_text("""
const net = require("net"), pipe = require("os").tmpdir() + "/ipc.pipe";
if (process.send) net.connect(pipe).on("data", d => { console.log(`${d}`); process.exit(); });
else net.createServer(c => c.end("hello")).listen(pipe, () =>
  require("child_process").fork(__filename).on("exit", process.exit));
""")
    async with opened() as sandbox:
        assert (await sandbox.run("node ipc.js", timeout=30)).output == "hello\n"


@either_network
async def test_the_hosts_sockets_stay_closed_under_every_name(network, tmp_path):
    (tmp_path / "writable").mkdir()
    (tmp_path / "readable").mkdir()
    inside = boundary(network=network, writable_paths=[tmp_path / "writable"])
    inside = inside.with_rules({tmp_path / "readable": Access.READ})
    abstract = f"\0{uuid.uuid4().hex}"
    program = f"""
own, twin = listening("own"), listening({abstract!r}, SOCK_SEQPACKET)
assert attempt("own") == "connected"
os.symlink("early", "soft"); os.link("early", "hard"); os.rename("late", "own")
for address in ("early", "soft", "hard", "own", "../writable/s", "../readable/s", {abstract!r}):
    print(attempt(address))
"""
    with untouched("early"), untouched("../writable/s"), untouched("../readable/s"):
        async with opened(inside) as sandbox:
            with untouched("late"), untouched(abstract):
                assert await python(sandbox, program) == ["ECONNREFUSED"] * 7


async def test_a_link_and_a_descriptor_that_keep_changing_never_lead_to_the_host():
    program = """
own, tcp, unix = listening("own", backlog=4000), socket(), socket(AF_UNIX)
slot = os.dup(tcp.fileno())
def flip():
    while True:
        for target, each in (("own", tcp), ("host", unix)):
            os.symlink(target, "new"); os.rename("new", "link"); os.dup2(each.fileno(), slot)
threading.Thread(target=flip, daemon=True).start()
address, seen, tries = struct.pack("H", AF_UNIX) + b"host", set(), 0
while tries < 300 or not seen >= {"connected", "ECONNREFUSED"}:
    seen.add(attempt("link")); tries += 1
    assert ctypes.CDLL(None).connect(slot, address, len(address)) == -1
"""
    with untouched("host"):
        async with opened() as sandbox:
            await python(sandbox, program)


@pytest.mark.parametrize("address", ["s", ("127.0.0.1", 0)], ids=["unix", "tcp"])
async def test_a_connect_that_blocks_holds_up_no_other_and_ends_as_usual(address):
    program = f"""
server, first = full({address!r}); address = server.getsockname()
threading.Thread(target=socket(server.family).connect, args=[address], daemon=True).start()
other = listening("other"); print(attempt("other"))

client = socket(server.family)
client.setsockopt(SOL_SOCKET, SO_SNDTIMEO, struct.pack("ll", 0, 50_000))
print(client.connect_ex(address) in (errno.EAGAIN, errno.EINPROGRESS))

signal.signal(signal.SIGALRM, signal.default_int_handler)
signal.setitimer(signal.ITIMER_REAL, 0.1)
try:
    with socket(server.family) as client: client.connect(address)
except KeyboardInterrupt: print("interrupted")
# Of the door's threads, only its own two and the one for the first call are left.
while len(os.listdir("/proc/1/task")) > 3: time.sleep(0.01)
"""
    async with opened() as sandbox:
        assert await python(sandbox, program) == ["connected", "True", "interrupted"]


async def test_calls_that_signals_restart_connect_exactly_once():
    program = """
server = listening(("127.0.0.1", 0))
signal.signal(signal.SIGALRM, lambda *_: None); signal.siginterrupt(signal.SIGALRM, False)
signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
for turn in range(600):
    with socket() as client:
        client.setblocking(turn % 2)
        assert client.connect_ex(server.getsockname()) == (0 if turn % 2 else errno.EINPROGRESS)
        with server.accept()[0] as accepted: assert accepted.getpeername() == client.getsockname()
signal.setitimer(signal.ITIMER_REAL, 0)
address = server.getsockname(); server.close()
print(errno.errorcode[socket().connect_ex(address)])
"""
    async with opened() as sandbox:
        assert await python(sandbox, program) == ["ECONNREFUSED"]


async def test_without_the_broker_there_are_no_unix_sockets_and_that_is_reported(monkeypatch):
    lacking = [replace(backend, own_sockets=False) for backend in find_bubblewraps()]
    monkeypatch.setattr(proof, "find_backends", lambda: lacking)
    monkeypatch.setattr(proof, "_proofs", {})
    program = """
socketpair(); server = listening(("127.0.0.1", 0)); create_connection(server.getsockname())
try: socket(AF_UNIX)
except PermissionError: print("denied")
"""
    async with opened() as sandbox:
        assert await python(sandbox, program) == ["denied"]
    assert "forkserver" in lacking[0].shortcomings[-1]


async def test_the_self_test_falls_back_where_the_kernel_lacks_a_call(monkeypatch):
    without = layout.SCRIPTS["syscalls.py"].replace("(438, 438)", "(9999, 9999)")
    monkeypatch.setitem(layout.SCRIPTS, "syscalls.py", without)
    monkeypatch.setattr(proof, "_proofs", {})
    assert not (await engine().call(proof.proven_backend())).own_sockets


@pytest.mark.skipif(os.getuid() != 0, reason="Only root restores owners.")
async def test_root_unpacks_and_copies_another_owners_files():
    Path("theirs").write_text("text\n")
    os.chown("theirs", 1001, 1001)
    with tarfile.open("a.tar", "w") as archive:
        archive.add("theirs", "unpacked")
    async with opened() as sandbox:
        result = await sandbox.run("tar xf a.tar && cp -a theirs copy && cat unpacked copy")
    assert (result.exit_code, result.output) == (0, "text\ntext\n")


async def test_keyrings_are_closed():
    program = """
keyctl, own_thread = {"x86_64": 250, "aarch64": 219}[os.uname().machine], -1
ctypes.CDLL(None, use_errno=True).syscall(keyctl, 0, own_thread, 0)
print(errno.errorcode[ctypes.get_errno()])
"""
    async with opened() as sandbox:
        assert await python(sandbox, program) == ["EPERM"]
