"""Serves the token issuer's two documents. ARC asks for them by whole URLs, which openssl s_server cannot take."""
import http.server
import os
import ssl


class Documents(http.server.SimpleHTTPRequestHandler):
    def translate_path(self, path):
        return os.path.join("@LAB@/pki/issuer", os.path.basename(path))


tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
tls.load_cert_chain("@LAB@/pki/host.pem", "@LAB@/pki/host.key")
# ARC turns a token down if its own request here fails, so none may wait for another's handshake.
http.server.ThreadingHTTPServer.request_queue_size = 64
server = http.server.ThreadingHTTPServer(("ce.lab.test", 9443), Documents)
server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
server.serve_forever()
