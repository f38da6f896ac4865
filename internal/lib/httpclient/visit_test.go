package httpclient

import (
	"crypto/x509"
	"net/url"
	"testing"
	"time"
)

func TestAnExpiringCrossSignatureIsNoWarningBesideAChainThatHolds(t *testing.T) {
	until := func(days int) *x509.Certificate { return &x509.Certificate{NotAfter: time.Now().AddDate(0, 0, days)} }
	leaf := until(80)
	if first := firstToExpire(longestLived([][]*x509.Certificate{{leaf, until(2)}, {leaf, until(900)}})); first != leaf {
		t.Errorf("got one that expires at %v", first.NotAfter)
	}
}

func TestWhereASecretMayFollowARedirect(t *testing.T) {
	for _, test := range []struct {
		from, to string
		want     bool
	}{
		{"https://a.example/x", "https://A.example/y", true},
		{"http://a.example/", "https://a.example/", true},
		{"https://a.example/", "http://a.example/", false},
		{"https://a.example/", "https://b.a.example/", false},
		{"https://a.example/", "https://a.example:8443/", false},
	} {
		from, _ := url.Parse(test.from)
		to, _ := url.Parse(test.to)
		if isSameServer(from, to) != test.want {
			t.Errorf("%+v", test)
		}
	}
}
