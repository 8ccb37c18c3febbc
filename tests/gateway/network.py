"""The network between a company's machine and a model, on loopback: TLS, a proxy and cloud logins.

Each server is a context manager. None of them connects to anything but a loopback port.

    ca = PrivateCA(tmp_path)
    with TlsFront(model.url, ca) as front, Proxy({"api.example.test": front.port}) as proxy:
        env = {"HTTPS_PROXY": proxy.url, "SSL_CERT_FILE": ca.file}  # https://api.example.test
"""

import base64
import hashlib
import hmac
import http.client
import json
import re
import select
import socket
import socketserver
import ssl
import threading
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cache
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qsl, quote, unquote, urlsplit

import trustme
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

HOSTS = ("127.0.0.1", "localhost", "*.example.test")
_PATIENCE = 120
_HOP_BY_HOP = {"connection", "keep-alive", "proxy-authorization", "proxy-connection"}


@dataclass(frozen=True)
class Received:
    """An HTTP request as it arrived. The path has its query, and header names are lower case."""

    method: str
    path: str
    headers: dict[str, str]
    body: bytes


class PrivateCA:
    """A certificate authority that no system trusts. `file` is the path of its certificate."""

    def __init__(self, folder):
        self._folder = folder
        self._ca = trustme.CA()
        self.file = self._write("ca", self._ca.cert_pem.bytes())

    def client_certificate(self, passphrase=None):
        """Return the paths of a new certificate, for `client.example.test`, and of its key."""
        issued = self._ca.issue_cert("client.example.test")
        key = issued.private_key_pem.bytes()
        if passphrase:
            key = serialization.load_pem_private_key(key, None).private_bytes(
                serialization.Encoding.PEM,
                serialization.PrivateFormat.PKCS8,
                serialization.BestAvailableEncryption(passphrase.encode()),
            )
        return self._write("client", issued.cert_chain_pems[0].bytes()), self._write("key", key)

    def server_context(self, hosts, *, demand_client_certificate=False):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._ca.issue_cert(*hosts).configure_cert(context)
        if demand_client_certificate:
            self._ca.configure_trust(context)
            context.verify_mode = ssl.CERT_REQUIRED
        return context

    def _write(self, name, pem):
        path = self._folder / f"{name}-{hashlib.sha256(pem).hexdigest()[:8]}.pem"
        path.write_bytes(pem)
        return str(path)


class _Server(socketserver.ThreadingTCPServer):
    """Gives each connection to `serve` on a thread, and ends them all when it is left."""

    scheme = "http"
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), None)
        self.port = self.server_address[1]
        self.url = f"{self.scheme}://127.0.0.1:{self.port}"
        self._open = set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exc_info):
        self.shutdown()
        for connection in list(self._open):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self.server_close()

    def process_request(self, request, client_address):
        self._open.add(request)
        super().process_request(request, client_address)

    def finish_request(self, request, client_address):
        request.settimeout(_PATIENCE)
        request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError):
            self.serve(request)


class TlsFront(_Server):
    """Serves the loopback server at `url` over TLS, with a certificate of `ca` for `hosts`.

    `clients` has an entry for each handshake: the name in the client's certificate, or None.
    `failed_handshakes` has the error of each other attempt.
    """

    scheme = "https"

    def __init__(self, url, ca, *, hosts=HOSTS, demand_client_certificate=False):
        super().__init__()
        self._behind = urlsplit(url).port
        self._context = ca.server_context(
            hosts, demand_client_certificate=demand_client_certificate
        )
        self.clients = []
        self.failed_handshakes = []

    def serve(self, client):
        # A copy, because wrapping detaches the socket by which `__exit__` ends the connection.
        with self._context.wrap_socket(
            client.dup(), server_side=True, do_handshake_on_connect=False
        ) as secure:
            try:
                secure.do_handshake()
            except OSError as error:
                self.failed_handshakes.append(str(error))
                return
            certificate = secure.getpeercert()
            self.clients.append(certificate["subjectAltName"][0][1] if certificate else None)
            with _connect(self._behind) as behind:
                _relay(secure, behind)


class Proxy(_Server):
    """An HTTP proxy, for CONNECT and for plain requests, that knows only the names in `hosts`.

    `hosts` maps a name, or "name:port", to a loopback port. `passed` and `refused` list the
    "name:port" of each connection. With `login="user:password"`, which is then part of `url`,
    it answers 407 to all others.
    """

    def __init__(self, hosts, *, login=None):
        super().__init__()
        self.hosts = dict(hosts)
        self.passed = []
        self.refused = []
        self._authorization = login and f"Basic {base64.b64encode(login.encode()).decode()}"
        if login:
            self.url = self.url.replace("//", f"//{login}@")

    def serve(self, client):
        with client.makefile("rb", buffering=0) as stream:
            if len(first_line := stream.readline().decode().split()) != 3:
                return
            headers = http.client.parse_headers(stream)
        method, target, version = first_line
        url = urlsplit(f"//{target}" if method == "CONNECT" else target)
        address = f"{url.hostname}:{url.port or 80}"
        port = self.hosts.get(address) or self.hosts.get(url.hostname)
        if self._authorization and headers["proxy-authorization"] != self._authorization:
            self._refuse(client, address, "407 Log In\r\nProxy-Authenticate: Basic")
            return
        if port is None:
            self._refuse(client, address, "403 Forbidden")
            return
        self.passed.append(address)
        with _connect(port) as behind:
            if method == "CONNECT":
                client.sendall(b"HTTP/1.1 200 Connected\r\n\r\n")
            else:
                path = url._replace(scheme="", netloc="").geturl() or "/"
                kept = [f"{k}: {v}" for k, v in headers.items() if k.lower() not in _HOP_BY_HOP]
                head = [f"{method} {path} {version}", *kept, "Connection: close", "", ""]
                behind.sendall("\r\n".join(head).encode())
            _relay(client, behind)

    def _refuse(self, client, address, status):
        self.refused.append(address)
        client.sendall(f"HTTP/1.1 {status}\r\nContent-Length: 0\r\n\r\n".encode())


class _Exchange(BaseHTTPRequestHandler):
    """One request and its reply. The connection then closes, which ends the reply's body."""

    def answer(self):
        headers = {name.lower(): ",".join(self.headers.get_all(name)) for name in self.headers}
        if headers.pop("transfer-encoding", None):
            body = b""
            while size := int(self.rfile.readline(), 16):
                body += self.rfile.read(size + 2)[:-2]
            self.rfile.readline()
        else:
            body = self.rfile.read(int(headers.get("content-length", 0)))
        self.server.answer(Received(self.command, self.path, headers, body), self)

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = answer

    def send_json(self, status, value):
        body = value if isinstance(value, bytes) else json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


class HttpServer(_Server):
    """Answers with `reply(received)`: a status, and a JSON value or bytes. See `requests`."""

    def __init__(self, reply=None):
        super().__init__()
        self.requests = []
        if reply:
            self.reply = reply

    def serve(self, client):
        _Exchange(client, ("127.0.0.1", 0), self)

    def answer(self, received, exchange):
        self.requests.append(received)
        exchange.send_json(*self.reply(received))


class Guard(HttpServer):
    """Stands before the loopback server at `url`, and passes on the requests that `check` allows.

    `check(received)` returns None, or a fault, which is sent with `status`. `requests` lists the
    requests that passed and `faults` the rest. With no `check` it only records.
    """

    def __init__(self, url, check=lambda received: None, *, status=403):
        super().__init__()
        self._behind = urlsplit(url).port
        self._check = check
        self._status = status
        self.faults = []

    def answer(self, received, exchange):
        if fault := self._check(received):
            self.faults.append(fault)
            exchange.send_json(self._status, {"message": fault, "error": {"message": fault}})
            return
        self.requests.append(received)
        with closing(http.client.HTTPConnection("127.0.0.1", self._behind, _PATIENCE)) as behind:
            behind.request(received.method, received.path, received.body, received.headers)
            with behind.getresponse() as reply, suppress(http.client.IncompleteRead):
                exchange.send_response_only(reply.status)
                for name, value in reply.getheaders():
                    if name.lower() not in {*_HOP_BY_HOP, "transfer-encoding"}:
                        exchange.send_header(name, value)
                exchange.end_headers()
                while chunk := reply.read1():
                    exchange.wfile.write(chunk)


@dataclass(frozen=True)
class AwsAccount:
    """Made-up AWS credentials, and a check of Signature Version 4 that does not use botocore.

    `Guard(model.url, account.check)` is a Bedrock that verifies every request.
    """

    access_key: str = "AKIAMADEUPFORTESTS01"
    secret_key: str = "made-up/aws+secret-key-for-tests-0000001"
    session_token: str | None = None
    region: str = "us-east-1"
    service: str = "bedrock"

    @property
    def variables(self):
        """The variables that log in to this account, and that forbid the instance's metadata."""
        return {
            "AWS_ACCESS_KEY_ID": self.access_key,
            "AWS_SECRET_ACCESS_KEY": self.secret_key,
            **({"AWS_SESSION_TOKEN": self.session_token} if self.session_token else {}),
            "AWS_REGION": self.region,
            "AWS_EC2_METADATA_DISABLED": "true",
        }

    def check(self, received, now=None):
        """Return what is wrong with a request's signature, or None."""
        headers = received.headers
        found = re.fullmatch(
            r"AWS4-HMAC-SHA256 Credential=(\w+)/(\S+), ?SignedHeaders=(\S+), ?Signature=(\w+)",
            headers.get("authorization", ""),
        )
        if not found or "x-amz-date" not in headers:
            return "The request has no SigV4 signature."
        access_key, scope, signed, signature = found.groups()
        moment, names = headers["x-amz-date"], signed.split(";")
        age = (now or datetime.now(UTC)) - datetime.strptime(moment, "%Y%m%dT%H%M%S%z")
        body_hash = hashlib.sha256(received.body).hexdigest()
        if access_key != self.access_key:
            return "The access key is unknown."
        if headers.get("x-amz-security-token") != self.session_token:
            return "The security token included in the request is invalid."
        if scope != f"{moment[:8]}/{self.region}/{self.service}/aws4_request":
            return f"The credential has the wrong scope, {scope}."
        if abs(age) > timedelta(minutes=5):
            return "The signature has expired."
        if not {"host", "x-amz-date"} <= set(names) <= set(headers):
            return f"The signed headers are {signed}, but the request has {sorted(headers)}."
        if headers.get("x-amz-content-sha256", body_hash) != body_hash:
            return "x-amz-content-sha256 is not the hash of the body."

        path, _, query = received.path.partition("?")
        pairs = [pair.partition("=")[::2] for pair in query.split("&") if pair]
        pairs = sorted([quote(unquote(part), safe="") for part in pair] for pair in pairs)
        canonical = [
            received.method,
            quote(path),  # Every service but S3 encodes the path a second time.
            "&".join(map("=".join, pairs)),
            *(f"{name}:{' '.join(headers[name].split())}" for name in names),
            "",
            signed,
            body_hash,
        ]
        digest = hashlib.sha256("\n".join(canonical).encode()).hexdigest()
        key = f"AWS4{self.secret_key}".encode()
        for part in [*scope.split("/"), f"AWS4-HMAC-SHA256\n{moment}\n{scope}\n{digest}"]:
            key = hmac.digest(key, part.encode(), "sha256")
        return None if key.hex() == signature else "The signature does not match."


class GoogleTokens(HttpServer):
    """Google's token endpoint, for the credential files that it writes.

    `issued` lists its tokens, and `Guard(model.url, tokens.check, status=401)` is a Vertex AI that
    takes only those. Set `lifetime` for the next tokens, or `revoked` to refuse every grant.
    """

    refresh_token = "1//made-up-refresh-token"
    client_secret = "made-up-client-secret"
    project = "made-up-project"

    def __init__(self, *, lifetime=3600):
        super().__init__()
        self.lifetime = lifetime
        self.revoked = False
        self.issued = []

    def user_file(self, path, **fields):
        """Write what `gcloud auth application-default login` writes, and return its path.

        Never give it to a vendor's binary, which ignores its `token_uri` and asks Google.
        """
        user = {
            "type": "authorized_user",
            "client_id": "made-up.apps.example.test",
            "client_secret": self.client_secret,
            "refresh_token": self.refresh_token,
        }
        return self._write(path, user | fields)

    def service_account_file(self, path, **fields):
        """Write a service account's key file, and return its path."""
        key = _service_account_key().private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        account = {
            "type": "service_account",
            "project_id": self.project,
            "private_key_id": "1",
            "private_key": key.decode(),
            "client_email": "agent@made-up-project.example.test",
            "client_id": "1",
        }
        return self._write(path, account | fields)

    def check(self, received):
        """Return what is wrong with a request's bearer token, or None."""
        known = received.headers.get("authorization") in [f"Bearer {t}" for t in self.issued]
        return None if known else "Request had invalid authentication credentials."

    def reply(self, received):
        if self.revoked or not self._grants(dict(parse_qsl(received.body.decode()))):
            return 400, {"error": "invalid_grant", "error_description": "Expired or revoked."}
        self.issued.append(token := f"ya29.made-up-token-{len(self.issued) + 1}")
        return 200, {"access_token": token, "expires_in": self.lifetime, "token_type": "Bearer"}

    def _grants(self, form):
        if form.get("grant_type") == "refresh_token":
            given = form.get("refresh_token"), form.get("client_secret")
            return given == (self.refresh_token, self.client_secret)
        signed, _, signature = form.get("assertion", "").rpartition(".")
        try:
            _service_account_key().public_key().verify(
                _from_base64(signature), signed.encode(), padding.PKCS1v15(), hashes.SHA256()
            )
        except InvalidSignature:
            return False
        scope = json.loads(_from_base64(signed.split(".")[1])).get("scope", "")
        return scope.endswith(("/auth/cloud-platform", "/auth/iam"))

    def _write(self, path, fields):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps({"token_uri": f"{self.url}/token"} | fields))
        return str(path)


@cache
def _service_account_key():
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


def _from_base64(text):
    return base64.urlsafe_b64decode(text + "==")


def _connect(port):
    connection = socket.create_connection(("127.0.0.1", port), _PATIENCE)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


def _relay(one, other):
    """Copy both ways until one side closes. A read takes a whole TLS record, so none is left."""
    while ready := select.select([one, other], [], [], _PATIENCE)[0]:
        for source in ready:
            if not (data := source.recv(65536)):
                return
            (other if source is one else one).sendall(data)
