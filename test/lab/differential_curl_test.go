package lab

import (
	"testing"

	"hpcanary/test/harness"
)

const (
	userCurl = "curl -sSfL -m 60 -b /dev/null --cacert web/ca.pem "

	// The portal's name inside the cluster does not resolve outside. The proxy on login1 knows it.
	insideCheck      = "kind: http, url: 'http://portal.inside.test/', body: Welcome"
	insideCurl       = userCurl + "http://portal.inside.test/"
	secureInside     = "kind: http, url: 'https://portal.inside.test/', body: Welcome, ca: web/ca.pem"
	secureInsideCurl = userCurl + "https://portal.inside.test/"
	labProxy         = "http://login1.lab.test:3128"
)

// againstCurl runs Apache on login1, as a portal and as a proxy. For a site's script, portal and proxy add lines to
// the config of each, and issue makes the portal's certificate with options of openssl req.
var againstCurl = comparison{
	host: "login1",
	reset: `mkdir -p web/pages
		cd web
		names='subjectAltName=DNS:login1.lab.test,DNS:portal.inside.test,IP:10.77.0.11'
		issue() {
			openssl req -x509 -key key.pem -CA ca.pem -CAkey ca.key -subj /CN=login1.lab.test -days 90 -config /dev/null -out cert.pem "$@"
		}
		portal() { printf '%s\n' "$@" >>portal.conf; }
		proxy() { printf '%s\n' "$@" >>proxy.conf; }
		if [ ! -e ca.pem ]; then
			openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -subj /CN=ca -days 900 -keyout ca.key -out ca.pem
			openssl genrsa -out key.pem 2048
			echo Welcome >pages/index.html
			echo 10.77.0.11 portal.inside.test >>/etc/hosts
		fi
		issue -addext $names
		: >portal.conf >proxy.conf`,
	apply: `if [ -e /run/apache.pid ]; then pid=$(</run/apache.pid); kill $pid; timeout 60 tail --pid=$pid -s .01 -f /dev/null; fi
		apache2 -f $LAB/conf/apache.conf || { tail /var/log/apache.log; false; }
		lab call await test -s /run/apache.pid`,
	tool:  userCurl + "https://login1.lab.test/",
	check: "kind: http, url: 'https://login1.lab.test/', body: Welcome, ca: web/ca.pem, timeout: 1m",
}

const (
	onlyTLS12    = `portal 'SSLProtocol TLSv1.2'; `
	renegotiates = `portal '<Location />' 'SSLVerifyClient optional' '</Location>'`
)

var webSites = []site{
	{name: "as installed", user: works},
	{name: "by address", user: works,
		check: "kind: http, url: 'https://10.77.0.11/', ca: web/ca.pem", tool: userCurl + "https://10.77.0.11/"},
	{name: "it renegotiates", server: onlyTLS12 + renegotiates, user: works},
	{name: "it renegotiates under HTTP 2", server: onlyTLS12 + renegotiates + `; portal 'Protocols h2 http/1.1'`, user: works},
	{name: "only HTTP 2 is served", user: works,
		server: `portal 'Protocols h2 http/1.1' 'RewriteCond %{SERVER_PROTOCOL} !HTTP/2' 'RewriteRule ^ - [R=505]'`},
	{name: "only RSA key exchange", server: onlyTLS12 + `portal 'SSLCipherSuite AES256-GCM-SHA384'`, user: works},
	{name: "only CBC with SHA-256", server: onlyTLS12 + `portal 'SSLCipherSuite ECDHE-RSA-AES128-SHA256'`, user: works},
	{name: "only a cipher that Go lacks", server: onlyTLS12 + `portal 'SSLCipherSuite ECDHE-RSA-AES256-SHA384'`,
		user: works, want: "unknown tls", says: "ciphers"},
	{name: "only P-521", server: `portal 'SSLOpenSSLConfCmd Curves secp521r1'`, user: works},
	{name: "only TLS 1.0", server: `portal 'SSLProtocol TLSv1' 'SSLCipherSuite DEFAULT@SECLEVEL=0'`, user: failsForAll, want: "fail tls"},
	{name: "a client certificate is welcome", server: `portal 'SSLVerifyClient optional'`, user: works},
	{name: "a client certificate is needed", server: `portal 'SSLVerifyClient require'`, user: failsForUs, want: "unknown auth"},
	{name: "a client certificate is needed for TLS 1.2", server: onlyTLS12 + `portal 'SSLVerifyClient require'`,
		user: failsForUs, want: "unknown auth"},

	{name: "only a common name", server: `issue`, user: works},
	{name: "another common name", server: `issue -subj /CN=other.lab.test`, user: failsForAll, want: "fail tls"},
	{name: "the common name is not among the names", server: `issue -addext subjectAltName=DNS:other.lab.test`,
		user: failsForAll, want: "fail tls"},
	{name: "an address that is not among the names", server: `issue`, user: failsForAll, want: "fail tls",
		check: "kind: http, url: 'https://10.77.0.11/', ca: web/ca.pem", tool: userCurl + "https://10.77.0.11/"},
	{name: "a negative serial number", server: `issue -addext $names -set_serial -5`, user: works},
	{name: "a client's certificate", server: `issue -addext $names -addext extendedKeyUsage=clientAuth`,
		user: failsForAll, want: "fail tls"},
	{name: "it signed its own certificate", server: `openssl req -x509 -key key.pem -subj /CN=login1.lab.test -out cert.pem`,
		user: failsForAll, want: "fail tls"},
	{name: "an expired certificate", user: failsForAll, want: "fail tls", says: "expired",
		server: `openssl req -new -key key.pem -subj /CN=login1.lab.test |
			openssl x509 -req -CA ca.pem -CAkey ca.key -days -1 -out cert.pem`},
	{name: "this host trusts nobody", env: "SSL_CERT_FILE=/dev/null SSL_CERT_DIR=/missing", user: failsForUs, want: "unknown prober",
		check: "kind: http, url: 'https://login1.lab.test/'", tool: "curl -sSf https://login1.lab.test/"},

	{name: "a firewall wants Accept", server: `portal 'RewriteCond %{HTTP:Accept} ^$' 'RewriteRule ^ - [F]'`, user: works},
	{name: "a redirect sets a cookie", user: works,
		server: `portal 'RewriteCond %{HTTP_COOKIE} ^$' 'RewriteRule ^ / [R,CO=seen:1:login1.lab.test]'`},
	{name: "fifteen redirects", server: `portal 'RewriteCond %{QUERY_STRING} ^(x{0,14})$' 'RewriteRule ^ /?%1x [R]'`, user: works},
	{name: "endless redirects", server: `portal 'RewriteRule ^ / [R]'`, user: failsForAll},
	{name: "a compressed page", server: `portal 'SetOutputFilter DEFLATE'`, user: works},
	{name: "a dead back end", server: `portal 'ProxyPass / http://127.0.0.1:1/'`, user: failsForAll, says: "503"},
	{name: "our address asks too often", server: `portal 'RewriteRule ^ - [R=429]'`, user: failsForUs, want: "unknown prober"},

	{name: "only through http_proxy", env: "http_proxy=" + labProxy, check: insideCheck, tool: insideCurl, user: works},
	{name: "only through HTTP_PROXY", env: "HTTP_PROXY=" + labProxy, check: insideCheck, tool: insideCurl + " -x $HTTP_PROXY", user: works},
	{name: "only through HTTPS_PROXY", env: "HTTPS_PROXY=" + labProxy, check: secureInside, tool: secureInsideCurl, user: works},
	{name: "only through ALL_PROXY", env: "ALL_PROXY=" + labProxy, check: secureInside, tool: secureInsideCurl, user: works},
	{name: "only through SOCKS", env: "all_proxy=socks5h://127.0.0.1:1080", check: secureInside, tool: secureInsideCurl, user: works,
		server: `sed -i 's/^restrict /restrict,port-forwarding /' /etc/ssh/authorized_keys.canary`,
		client: `ssh -fND 1080 login1.lab.test &>/dev/null; lab call await bash -c ': </dev/tcp/127.0.0.1/1080'`},
	{name: "past the proxy", env: "https_proxy=http://login1.lab.test:1 no_proxy=.lab.test", user: works},
	{name: "our proxy is down", env: "https_proxy=http://login1.lab.test:1", user: failsForUs, want: "unknown prober", says: "our proxy"},
	{name: "our proxy forbids it", env: "https_proxy=" + labProxy, server: `proxy '<Proxy *>' 'Require all denied' '</Proxy>'`,
		user: failsForUs, want: "unknown prober", says: "403"},
	{name: "our proxy wants a password", env: "http_proxy=" + labProxy, check: insideCheck, tool: insideCurl,
		server: `proxy '<Proxy *>' 'AuthType Basic' 'AuthName proxy' 'Require valid-user' '</Proxy>'`,
		user:   failsForUs, want: "unknown prober", says: "407"},
	{name: "the portal behind the proxy is down", env: "https_proxy=" + labProxy, user: failsForAll, want: "fail unreachable",
		check: "kind: http, url: 'https://login2.lab.test/'", tool: userCurl + "https://login2.lab.test/"},
}

func TestLabWeAgreeWithCurl(t *testing.T) {
	againstCurl.run(harness.NewLab(t), webSites)
}
