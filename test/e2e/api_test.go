package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"time"

	"hpcanary/results"
	"hpcanary/test/harness"
)

// request returns the status code and the body, as in "200 ok". A host that is not empty replaces the URL's in the header.
func request(t *testing.T, client *http.Client, method, url, host string) string {
	t.Helper()
	asked, _ := http.NewRequest(method, url, nil)
	asked.Host = host
	response, err := client.Do(asked)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return fmt.Sprint(response.StatusCode, " ", string(body))
}

// listUnder returns the items of the list that a JSON object has under the key.
func listUnder(t *testing.T, object, key string) []any {
	t.Helper()
	fields := harness.Decode[map[string]json.RawMessage](t, object)
	return harness.Decode[[]any](t, string(fields[key]))
}

// allPages follows a route's cursor to its end, and joins the lists under the key.
func allPages(t *testing.T, daemon *harness.Process, route, key string) (items []any, pages int) {
	t.Helper()
	cursor := ""
	for {
		page := daemon.Get(route + "&cursor=" + cursor)
		pages++
		items = append(items, listUnder(t, page, key)...)
		cursor = harness.Decode[struct{ Next string }](t, page).Next
		if cursor == "" {
			return items, pages
		}
	}
}

// monthOfThreeTargets is an export of the check a, whose target y fails on every third day.
func monthOfThreeTargets() string {
	export := newGenerator(1, 1)
	export.addRounds("a", 6*time.Hour, 1, func(at time.Time) []results.Result {
		round := []results.Result{{Target: "x"}, {Target: "y"}, {Target: "z"}}
		if at.Day()%3 == 0 {
			round[1].Finding = harness.Failure(results.ReasonExit, "", harness.HostileBanner)
		}
		return round
	})
	return export.String()
}

func TestTheAPIAgreesWithTheCommandsAndStartsNoProbe(t *testing.T) {
	t.Parallel()
	p := harness.NewProber(t, `keep_results: forever
clusters: {here: {batch: local}}
services: {both: {all_of: [a, b]}}
checks:
  a: {kind: command, command: touch ~/probed, cron: '0 0 29 2 *'}
  b: {kind: command, command: touch ~/probed, cron: '0 0 29 2 *'}`)
	p.Write("past.jsonl", monthOfThreeTargets())
	p.MustRun("import", "past.jsonl")
	daemon := p.StartDaemon()
	harness.Eventually(t, "the history to be read", func() bool {
		return strings.Contains(daemon.Get("/api/v1/status"), `"troubles": []`)
	})

	expectSame := func(key, route, command string) {
		t.Helper()
		printed := p.MustRun(strings.Fields(command + " --format=json")...)
		want := listUnder(t, printed, key)
		got, pages := allPages(t, daemon, "/api/v1/"+route, key)
		if pages < 2 || !reflect.DeepEqual(got, want) {
			t.Errorf("%s, in %d pages:\n%v\nwant\n%v", route, pages, got, want)
		}
	}
	expectSame("results", "history/a?from=2025-03-01&to=2025-04-01&limit=7", "history a --from=2025-03-01 --to=2025-04-01")
	expectSame("results", "history/a?from=2025-03-05&to=2025-03-09&limit=3&target=y",
		"history a --from=2025-03-05 --to=2025-03-09 --target=y")
	expectSame("incidents", "incidents?check=a&limit=3", "incident list a")
	expectSame("checks", "report?month=2025-03&limit=2", "report --month=2025-03")

	base := "http://" + daemon.Address()
	expectAnswer := func(route string, words ...string) {
		t.Helper()
		harness.Contains(t, request(t, http.DefaultClient, "GET", base+route, ""), words...)
	}
	expectAnswer("/api/v1/incidents/a-20250303-000000", "200 ", `"failed_targets": [`)
	expectAnswer("/api/v1/status?check=b", "200 ", `"answer": "unchecked"`)
	expectAnswer("/api/v1/history/c", "404 ", "no check is named")
	expectAnswer("/api/v1/history/a?limit=10001", "400 ", "from 1 to 10000")
	expectAnswer("/api/v1/history/a?form=7d", "400 ", "did you mean from")
	expectAnswer("/api/v1/history/a?cursor=-1", "400 ", "pass next")
	expectAnswer("/api/v1/report?month=3", "400 ", "not a month")
	expectAnswer("/api/v1/incidents?from=now&to=1h", "400 ", "not before")
	expectAnswer("/api/v1/probe", "404 ", "no such route")
	expectAnswer("/checks/a?range=90d", "200 ")
	expectAnswer("/checks/%3Cb%3E", "404 ", "&lt;b&gt;")
	expectAnswer("/checks/a?range=9y", "400 ", "range")
	harness.Contains(t, request(t, http.DefaultClient, "POST", base+"/api/v1/status", ""), "405 ")
	harness.Contains(t, request(t, http.DefaultClient, "GET", base+"/", "rebound.invalid"), "421 ", "web.url")

	if p.Script("test -e probed").Code == 0 {
		t.Error("a request started a probe")
	}
}

func TestThePageIsProtected(t *testing.T) {
	t.Parallel()
	checks := "checks:" + harness.PortCheck("port", harness.Listen(t, ""))
	p := harness.NewProber(t, `web: {cert: cert.pem, key: key.pem, user: ops, password_file: password}
public: {open: true}
`+checks)
	p.MakeCertificate("127.0.0.1")

	// Only the daemon needs the password's file.
	harness.Contains(t, p.Run("run").Stderr, "hpcanary.yaml:3: web.password_file: the secret's file cannot be read")
	p.Probe().ExpectAllPass()

	p.Write("password", "s3cret\n")
	daemon := p.StartDaemon()
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(p.Read("cert.pem")))
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	expectCode := func(want, account, route string) {
		t.Helper()
		got := request(t, client, "GET", "https://"+account+daemon.Address()+route, "")[:3]
		if got != want {
			t.Errorf("%s%s: want %s, got %s", account, route, want, got)
		}
	}
	private := []string{"/", "/metrics", "/api/v1/status", "/checks/port", "/public/../metrics", "/public/%2e%2e/metrics"}
	for _, route := range private {
		expectCode("401", "", route)
		expectCode("401", "ops:wrong@", route)
		expectCode("401", "other:s3cret@", route)
	}
	expectCode("200", "ops:s3cret@", "/")
	expectCode("200", "", "/public/")
	expectCode("200", "", "/-/healthy")

	// A new password takes the old one's place without a reload.
	p.Write("password", "renewed")
	expectCode("401", "ops:s3cret@", "/")
	expectCode("200", "ops:renewed@", "/")

	p.Configure(checks)
	daemon.Signal("HUP")
	daemon.AwaitLog("TLS cannot be turned on or off")
	harness.Lacks(t, daemon.Stop("TERM").Stderr, "s3cret", "renewed")
}
