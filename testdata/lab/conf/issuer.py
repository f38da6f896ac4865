"""Serves the token issuer's two documents. ARC asks for them by whole URLs, which openssl s_server cannot take."""
import http.server
import os
import ssl


class Documents(http.server.SimpleHTTPRequestHandler):
    def translate_path(self, path):
        return os.path.join("@LAB@/pki/issuer", os.path.basename(path))


tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("@LAB@/pki/host.pem", "@LAB@/pki/host.key")
server = http.server.ThreadingHTTPServer(("ce.lab.test", 9443), Documents)
server.socket = tls.wrap_socket(server.socket, server_side=True)
server.serve_forever()
