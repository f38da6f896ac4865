package web

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"

	"hpcanary/config"
	"hpcanary/internal/lib/fault"
)

var publicPaths = []string{"/public", "/public/", "/public/status.json"}

// guard lets through only those who may look, and gives every reply its security headers.
func (s *Server) guard(next http.Handler) http.Handler {
	policy := livePolicy()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// A crash is logged here, since the HTTP server's own log shows only when debugging.
		// The connection is then broken, so that half a scrape does not seem whole.
		defer fault.Catch(s.log, func(*fault.Error) { panic(http.ErrAbortHandler) })
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "no-referrer")
		w.Header().Set("Cache-Control", "no-store")

		outputs := s.source.Plan().Config.Outputs
		web := outputs.Web
		path := r.URL.EscapedPath()
		isOpenToAll := path == "/-/healthy" || (outputs.Public.Open && slices.Contains(publicPaths, path))
		switch {
		case isOpenToAll:
			next.ServeHTTP(w, r)
		case web.User != "" && !s.hasPassword(r, web.Account):
			w.Header().Set("WWW-Authenticate", `Basic realm="hpcanary", charset="UTF-8"`)
			http.Error(w, "this needs the user and password that the config has under web", http.StatusUnauthorized)
		case web.User == "" && web.IsLocal && !isOurName(r.Host, web.URL):
			const message = "this name is not known here; behind a proxy, set web.url in the config to the address that people use"
			http.Error(w, message, http.StatusMisdirectedRequest)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// hasPassword reports whether the request has the account's user and password.
// It compares their digests, so that the time it takes gives away neither their text nor their length.
func (s *Server) hasPassword(r *http.Request, account config.Account) bool {
	givenUser, givenPassword, isGiven := r.BasicAuth()
	if !isGiven { // as in a browser's first request
		return false
	}
	password, err := account.Password.Read()
	if err != nil {
		s.log.Error("nobody can see the page", "error", err)
		return false
	}
	got := sha256.Sum256([]byte(givenUser + ":" + givenPassword))
	want := sha256.Sum256([]byte(account.User + ":" + password))
	return s.guesses.try(r.Context(), r.RemoteAddr, func() bool { return subtle.ConstantTimeCompare(got[:], want[:]) == 1 })
}

// isOurName reports whether a request's host is an IP address, or a name of this machine, or that of the configured URL.
// That keeps out a site that has pointed its own name at loopback, to read the page through an operator's browser.
func isOurName(host, configuredURL string) bool {
	name := (&url.URL{Host: host}).Hostname()
	name = strings.TrimSuffix(strings.ToLower(name), ".")
	if _, err := netip.ParseAddr(name); err == nil {
		return true
	}
	ownName, _ := os.Hostname()               // if there is none, the other names will do
	configured, _ := url.Parse(configuredURL) // the config has checked it
	ours := []string{"", "localhost", strings.ToLower(ownName), strings.ToLower(configured.Hostname())}
	return slices.Contains(ours, name)
}
