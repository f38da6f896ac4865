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

// guard lets through only those who may look.
func (s *Server) guard(next http.Handler) http.Handler {
	policy := livePolicy()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// The server's own log is only for debugging. Breaking the connection keeps half a scrape from seeming whole.
		defer fault.Catch(s.log, func(*fault.Error) { panic(http.ErrAbortHandler) })
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Referrer-Policy", "no-referrer")
		w.Header().Set("Cache-Control", "no-store")
		outlets := s.source.Plan().Config.Outputs
		isPublic := outlets.Public.Open && slices.Contains([]string{"/public", "/public/", "/public/status.json"}, r.URL.EscapedPath())
		switch web := outlets.Web; {
		case isPublic || r.URL.EscapedPath() == "/-/healthy":
		case web.User != "" && !s.knows(web.Account, r):
			w.Header().Set("WWW-Authenticate", `Basic realm="hpcanary", charset="UTF-8"`)
			http.Error(w, "this needs the user and password that the config has under web", http.StatusUnauthorized)
			return
		case web.User == "" && web.IsLocal && !isOurName(r.Host, web.URL):
			http.Error(w, "this name is not known here; behind a proxy, set web.url in the config to the address that people use", http.StatusMisdirectedRequest)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func (s *Server) knows(account config.Account, r *http.Request) bool {
	user, given, _ := r.BasicAuth()
	password, err := account.Password.Read()
	if err != nil {
		s.log.Error("nobody can see the page", "error", err)
		return false
	}
	got := sha256.Sum256([]byte(user + ":" + given))
	want := sha256.Sum256([]byte(account.User + ":" + password))
	return subtle.ConstantTimeCompare(got[:], want[:]) == 1
}

// isOurName keeps out a site that has pointed its own name at loopback, to read the page through an operator's browser.
func isOurName(host, configured string) bool {
	name := strings.TrimSuffix(strings.ToLower((&url.URL{Host: host}).Hostname()), ".")
	own, _ := os.Hostname()           // without one, the other names do
	named, _ := url.Parse(configured) // the config has checked it
	_, notAddress := netip.ParseAddr(name)
	return notAddress == nil || slices.Contains([]string{"", "localhost", strings.ToLower(own), strings.ToLower(named.Hostname())}, name)
}
