"""A stand-in for Open OnDemand behind Dex. The file ondemand.fault names what is broken."""
import http.server
import os
import secrets
import urllib.parse

sessions = set()


class Portal(http.server.BaseHTTPRequestHandler):
    def answer(self, status, body="", **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def is_broken(self, part):
        return os.path.exists("ondemand.fault") and open("ondemand.fault").read().strip() == part

    def login_page(self):
        if self.is_broken("dex"):
            return self.answer(503, "<h1>Service Unavailable</h1>")
        self.answer(200, '<form method="post" action="/dex/auth/ldap/login?back=&amp;state=k3x9"><input type="password"></form>')

    def do_POST(self):
        form = urllib.parse.parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
        if form != {"login": ["canary"], "password": ["p&ss word"]} or not self.path.endswith("state=k3x9"):
            return self.login_page()
        session = "session=" + secrets.token_hex()
        sessions.add(session)
        self.answer(303, Location="/pun/sys/dashboard", Set_Cookie=session + "; Path=/")

    def do_GET(self):
        session = self.headers["Cookie"]
        if self.path.startswith("/dex/"):
            self.login_page()
        elif self.path == "/logout":
            sessions.discard(session)
            self.answer(500 if self.is_broken("logout") else 302, Location="/")
        elif session not in sessions:
            self.answer(302, Location="/dex/auth/ldap/login?back=&state=k3x9")
        elif self.is_broken("pun"):
            self.answer(503, "<html><body>Error -- nginx: [emerg] bind() failed for " + session + "</body></html>")
        elif "/files/" in self.path:
            self.answer(200, '{"error_message": "Transport endpoint"}' if self.is_broken("files") else '{"files": []}')
        else:
            self.answer(200, "<li>Logged in as canary</li>")


http.server.ThreadingHTTPServer(("", 8080), Portal).serve_forever()
