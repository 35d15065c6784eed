"""Stand-ins on loopback for DNS and the web. The web's is a proxy that answers for every host itself."""

import socket
import socketserver
import ssl
import subprocess
import sys
import threading
from contextlib import suppress

import dns.message
import dns.rrset
from support import require

_WITH_OUR_DNS = """
import dns.resolver, spamwatch.__main__
resolver = dns.resolver.default_resolver = dns.resolver.Resolver(configure=False)
resolver.nameservers, resolver.port = ["127.0.0.1"], {port}
spamwatch.__main__.main()
"""
_HOSTS = ("example.org", "autoconfig.example.org", "autoconfig.example.net")


def autoconfig(host, port=993, security="SSL", user="%EMAILADDRESS%", way="password-cleartext"):
    settings = {"hostname": host, "port": port, "socketType": security, "username": user, "authentication": way}
    server = "".join(f"<{name}>{value}</{name}>" for name, value in settings.items())
    provider = f'<emailProvider><incomingServer type="imap">{server}</incomingServer></emailProvider>'
    return f"200 OK\r\n\r\n<clientConfig>{provider}</clientConfig>"


class Internet:
    """`records` has the data for each name and type, and `pages` the response for each host."""

    def __init__(self, path):
        self.records, self.pages, self.asked, self.is_silent = {}, {}, [], False
        self.certificate, key = path / "web.pem", path / "web.key"
        names = ["-subj", "/CN=web", "-addext", "subjectAltName=" + ",".join(f"DNS:{host}" for host in _HOSTS)]
        new_key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", key]
        command = [*require("openssl"), "req", "-x509", *new_key, *names, "-out", self.certificate]
        subprocess.run(command, check=True, capture_output=True)
        self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._tls.load_cert_chain(self.certificate, key)
        self._dns = socketserver.UDPServer(("127.0.0.1", 0), self._resolve)
        self._web = socketserver.ThreadingTCPServer(("127.0.0.1", 0), self._serve)
        for server in (self._dns, self._web):
            threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()

    def connect(self, home, *certificates):
        """Have a home's commands ask these, and trust them and the other certificates."""
        home.command = [sys.executable, "-c", _WITH_OUR_DNS.format(port=self._dns.server_address[1])]
        trusted = self.certificate.with_name("trusted.pem")
        trusted.write_text("".join(path.read_text() for path in (self.certificate, *certificates)))
        proxy = f"http://127.0.0.1:{self._web.server_address[1]}"
        home.env = {name: value for name, value in home.env.items() if not name.lower().endswith("_proxy")}
        home.env |= {"https_proxy": proxy, "http_proxy": proxy, "SSL_CERT_FILE": str(trusted)}
        return home

    def _resolve(self, request, client, _):
        query = dns.message.from_wire(request[0])
        [question], response = query.question, dns.message.make_response(query)
        if data := self.records.get((question.name.to_text(True), question.rdtype.name)):
            response.answer.append(dns.rrset.from_text(question.name, 60, "IN", question.rdtype, data))
        if not self.is_silent:
            request[1].sendto(response.to_wire(), client)

    def _serve(self, client: socket.socket, *_):
        with suppress(OSError):
            verb, target, *_ = client.recv(9999).decode().split()
            self.asked.append(target)
            if self.is_silent:
                client.recv(1)
            elif verb == "CONNECT":
                client.sendall(b"HTTP/1.0 200 OK\r\n\r\n")
                with self._tls.wrap_socket(client, server_side=True) as secured:
                    secured.recv(9999)
                    page = self.pages.get(target.partition(":")[0], "404 Not Found\r\n\r\n")
                    secured.sendall(f"HTTP/1.0 {page}".encode())

    def close(self):
        for server in (self._dns, self._web):
            server.shutdown()
            server.server_close()
