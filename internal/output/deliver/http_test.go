package deliver

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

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
