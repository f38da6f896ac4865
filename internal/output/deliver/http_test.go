package deliver

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"hpcanary/config"
)

func TestARedirectIsNoDelivery(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/login" {
			http.Redirect(w, r, "/login", http.StatusFound)
		}
	}))
	defer server.Close()
	endpoint := config.Endpoint{URL: server.URL + "/s3cret"}
	err := Send(t.Context(), endpoint, Request{Body: []byte("{}")})
	if err == nil || !strings.Contains(err.Error(), "302") || strings.Contains(err.Error(), "s3cret") {
		t.Error(err)
	}
}

func TestARefusalSaysWhyAndForHowLong(t *testing.T) {
	inAnHour := time.Now().Add(time.Hour).UTC().Format(http.TimeFormat)
	for _, test := range []struct {
		code             int
		body, retryAfter string
		isQuoted         bool
		pause            time.Duration
	}{
		{code: http.StatusGone, body: "channel_is_archived", isQuoted: true},
		{code: http.StatusForbidden, body: "action_prohibited", isQuoted: true},
		{code: http.StatusForbidden, body: "our_secret"},
		{code: http.StatusForbidden, body: "<b>no</b>"},
		{code: http.StatusTooManyRequests, body: "rate_limited", retryAfter: "30", isQuoted: true, pause: 30 * time.Second},
		{code: http.StatusServiceUnavailable, body: "Later.", retryAfter: inAnHour, pause: 15 * time.Minute},
		{code: http.StatusServiceUnavailable, body: "Later.", retryAfter: "-5"},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", test.retryAfter)
			http.Error(w, test.body, test.code)
		}))
		err := Send(t.Context(), config.Endpoint{URL: server.URL + "/our_secret"}, Request{Body: []byte("{}"), QuotesRefusal: true})
		server.Close()
		if err == nil || strings.Contains(err.Error(), test.body) != test.isQuoted || PauseAfter(err) != test.pause {
			t.Errorf("%+v: got %v, and a pause of %v", test, err, PauseAfter(err))
		}
	}
}
