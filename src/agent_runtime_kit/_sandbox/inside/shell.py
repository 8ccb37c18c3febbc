"""Stands in for a shell beside a vendor's binary, and has the door run bash in its place.

It starts once for each command, so it imports next to nothing. If the door cannot be reached,
nothing runs. The kit puts a first line and `SETTINGS` above this text.
"""

import _socket
import marshal
import os
import sys

SETTINGS: dict[str, str]


def main(door: str, bash: str, variables: str) -> int:
    request = {
        "argv": [bash, "--noprofile", "--norc", *sys.argv[1:]],
        "cwd": os.getcwd(),
        "env": {name: os.environ[name] for name in variables.split() if name in os.environ},
    }
    data = marshal.dumps(request, 4)
    streams = b"".join(number.to_bytes(4, sys.byteorder) for number in (0, 1, 2))
    # By a short name, since a socket's address holds only about 100 bytes.
    folder, name = os.path.split(door)
    os.chdir(folder)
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
        os._exit(main(**SETTINGS))  # noqa: F821
    except OSError as error:
        os.write(2, f"The task's sandbox cannot run this command: {error}\n".encode())
        os._exit(126)
