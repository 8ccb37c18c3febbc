"""Stands in for a shell beside a vendor's binary, and has the door run bash in its place.

It starts once for each command, so it imports next to nothing, not even `os`. If the door cannot be
reached, nothing runs. The kit puts a first line and `SETTINGS` above this text.
"""

import _socket
import marshal
import posix
import sys

SETTINGS: dict[str, str]


def main(door: str, bash: str, variables: str) -> int:
    found = {name: posix.environ.get(name.encode()) for name in variables.split()}
    codec = sys.getfilesystemencoding(), "surrogateescape"
    request = {
        "argv": [bash, "--noprofile", "--norc", *sys.argv[1:]],
        "cwd": posix.getcwd(),
        "env": {name: value.decode(*codec) for name, value in found.items() if value is not None},
    }
    data = marshal.dumps(request, 4)
    streams = b"".join(number.to_bytes(4, sys.byteorder) for number in (0, 1, 2))
    # By a short name, since a socket's address holds only about 100 bytes.
    folder, _, name = door.rpartition("/")
    posix.chdir(folder)
    connection = _socket.socket(_socket.AF_UNIX)
    connection.connect(name)
    rights = [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, streams)]
    connection.sendmsg([len(data).to_bytes(4, "big")], rights)
    connection.sendall(data)
    code = connection.recv(4, _socket.MSG_WAITALL)
    if len(code) < 4:
        raise ConnectionError("it has ended")
    return int.from_bytes(code, "big")


if __name__ == "__main__":
    try:
        posix._exit(main(**SETTINGS))  # noqa: F821
    except OSError as error:
        posix.write(2, f"The task's sandbox cannot run this command: {error}\n".encode())
        posix._exit(126)
