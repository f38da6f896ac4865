package credential

import (
	"encoding/base64"
	"path/filepath"
	"testing"
	"time"

	"golang.org/x/net/http/httpguts"
)

func FuzzToken(f *testing.F) {
	f.Add("h.", `{"iss": "https://issuer", "sub": "canary", "iat": 1700000000, "exp": 1700003600}`, ".s\n")
	f.Add("h.", `{"nbf": 1e300, "exp": 1e300}`, ".s")
	f.Add("opaque", "", "\r\nHost: other")
	path := filepath.Join(f.TempDir(), "token")
	now := time.Unix(1700001000, 0)
	f.Fuzz(func(t *testing.T, head, claims, tail string) {
		text := head + base64.RawURLEncoding.EncodeToString([]byte(claims)) + tail + "\n"
		found, err := readToken(write(t, path, text))
		if err != nil {
			return
		}
		left, known := found.Remaining(now)
		passesThoughExpired := known && left <= 0 && found.check(now) == nil
		if !httpguts.ValidHeaderFieldValue(found.Token) || passesThoughExpired {
			t.Errorf("got %+v with %s left", found, left)
		}
	})
}
