package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"reflect"
	"strings"
	"testing"
	"time"

	"hpcanary/results"
	"hpcanary/test/harness"
)

// request gives the status code and the body, as in "200 ok".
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

// allPages follows next, and joins the lists under the key.
func allPages(b *harness.Process, route, key string) (all []any, pages int) {
	b.T.Helper()
	for cursor := ""; pages == 0 || cursor != ""; pages++ {
		var page map[string]any
		if err := json.Unmarshal([]byte(b.Get(route+"&cursor="+cursor)), &page); err != nil {
			b.T.Fatal(err)
		}
		all = append(all, page[key].([]any)...)
		cursor, _ = page["next"].(string)
	}
	return all, pages
}

func TestTheAPIAgreesWithTheCommandsAndStartsNoProbe(t *testing.T) {
	t.Parallel()
	const never = "kind: command, command: touch ~/probed, cron: '0 0 29 2 *'"
	p := harness.NewProber(t, "keep_results: forever\nclusters: {here: {batch: local}}\nservices: {both: {all_of: [a, b]}}\nchecks: {a: {"+never+"}, b: {"+never+"}}")
	g := &generator{random: rand.New(rand.NewPCG(1, 1))}
	g.addRounds("a", 6*time.Hour, 1, func(at time.Time) []results.Result {
		round := []results.Result{{Target: "x"}, {Target: "y"}, {Target: "z"}}
		if at.Day()%3 == 0 {
			round[1].Finding = harness.Failure(results.ReasonExit, "", harness.HostileBanner)
		}
		return round
	})
	p.Write("past.jsonl", g.String())
	p.MustRun("import", "past.jsonl")
	daemon := p.StartDaemon()
	harness.Eventually(t, "the history to be read", func() bool { return strings.Contains(daemon.Get("/api/v1/status"), `"troubles": []`) })
	for _, same := range []struct{ route, key, command string }{
		{"history/a?from=2025-03-01&to=2025-04-01&limit=7", "results", "history a --from=2025-03-01 --to=2025-04-01"},
		{"history/a?from=2025-03-05&to=2025-03-09&limit=3&target=y", "results", "history a --from=2025-03-05 --to=2025-03-09 --target=y"},
		{"incidents?check=a&limit=3", "incidents", "incident list a"},
		{"report?month=2025-03&limit=2", "checks", "report --month=2025-03"},
	} {
		var want map[string]any
		_ = json.Unmarshal([]byte(p.MustRun(append(strings.Fields(same.command), "--format=json")...)), &want)
		if got, pages := allPages(daemon, "/api/v1/"+same.route, same.key); pages < 2 || !reflect.DeepEqual(got, want[same.key]) {
			t.Errorf("%s, in %d pages:\n%v\nwant\n%v", same.route, pages, got, want[same.key])
		}
	}
	base := "http://" + daemon.Address()
	for route, want := range map[string][]string{
		"/api/v1/incidents/a-20250303-000000": {"200 ", `"failed_targets": [`}, "/api/v1/status?check=b": {"200 ", `"answer": "unchecked"`},
		"/api/v1/history/c": {"404 ", "no check is named"}, "/api/v1/history/a?limit=10001": {"400 ", "from 1 to 10000"}, "/api/v1/history/a?form=7d": {"400 ", "did you mean from"},
		"/api/v1/history/a?cursor=-1": {"400 ", "pass next"}, "/api/v1/report?month=3": {"400 ", "not a month"}, "/api/v1/incidents?from=now&to=1h": {"400 ", "not before"},
		"/api/v1/probe": {"404 ", "no such route"}, "/checks/a?range=90d": {"200 "}, "/checks/%3Cb%3E": {"404 ", "&lt;b&gt;"}, "/checks/a?range=9y": {"400 ", "range"},
	} {
		harness.Contains(t, request(t, http.DefaultClient, "GET", base+route, ""), want...)
	}
	harness.Contains(t, request(t, http.DefaultClient, "POST", base+"/api/v1/status", ""), "405 ")
	harness.Contains(t, request(t, http.DefaultClient, "GET", base+"/", "rebound.invalid"), "421 ", "web.url")
	if probed := harness.Execute(t, p.Shell("test -e probed")); probed.Code == 0 {
		t.Error("a request started a probe")
	}
}

func TestThePageIsProtected(t *testing.T) {
	t.Parallel()
	checks := "checks:" + harness.PortCheck("port", harness.Listen(t, ""))
	p := harness.NewProber(t, "web: {cert: cert.pem, key: key.pem, user: ops, password_file: password}\npublic: {open: true}\n"+checks)
	p.MakeCertificate("127.0.0.1")
	harness.Contains(t, p.Run("run").Stderr, "hpcanary.yaml:3: web.password_file: the secret's file cannot be read")
	p.Probe().ExpectAllPass()
	p.Write("password", "s3cret\n")
	daemon := p.StartDaemon()
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(p.Read("cert.pem")))
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	code := func(account, route string) string {
		return request(t, client, "GET", "https://"+account+daemon.Address()+route, "")[:3]
	}
	for _, route := range []string{"/", "/metrics", "/api/v1/status", "/checks/port", "/public/../metrics", "/public/%2e%2e/metrics"} {
		if got := code("", route) + code("ops:wrong@", route) + code("other:s3cret@", route); got != "401401401" {
			t.Errorf("%s: %s", route, got)
		}
	}
	if got := code("ops:s3cret@", "/") + code("", "/public/") + code("", "/-/healthy"); got != "200200200" {
		t.Error(got)
	}
	p.Write("password", "renewed")
	if code("ops:s3cret@", "/")+code("ops:renewed@", "/") != "401200" {
		t.Error("a new password did not take the old one's place")
	}
	p.Configure(checks)
	daemon.Signal("HUP")
	daemon.AwaitLog("TLS cannot be turned on or off")
	harness.Lacks(t, daemon.Stop("TERM").Stderr, "s3cret", "renewed")
}
