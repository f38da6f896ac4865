package lab

import (
	"strings"
	"testing"

	"hpcanary/test/harness"
)

func TestLabALoginBannerStaysText(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureChecks("login: {kind: ssh, every: 2s, timeout: 1m}")
	l.Write("hpcanary.yaml", l.Read("hpcanary.yaml")+"outputs: {checkmk: {spool: spool, every: 1s}}\nvantage: v\n")
	l.Write("banner", harness.HostileBanner)
	l.On("outside", "mkdir spool")
	l.On(harness.LoginNodes, "cp banner /etc/nologin")
	daemon := l.StartDaemon()
	l.Await("login", "fail nologin", "<script>")
	harness.ExpectNagios(t, l.Run("status", "--format=nagios"), 2, "‹script›", "END")
	harness.Contains(t, harness.JUnitCases(t, l.Run("status", "--format=junit").Stdout)[2], "failure: nologin", "]]>")
	harness.Eventually(t, "the spool file", func() bool { return strings.Contains(l.Read("spool/4_hpcanary_v"), "forged") })
	if services := harness.CheckmkServices(t, strings.TrimPrefix(l.Read("spool/4_hpcanary_v"), "<<<local:sep(0)>>>\n")); len(services) != 2 {
		t.Error(services)
	}
	l.AwaitIncident("login")
	for _, route := range []string{"/", "/checks/login", "/incidents"} {
		page := l.Get(daemon, route)
		harness.Contains(t, page, "&lt;script&gt;document")
		harness.Lacks(t, page, "<script>document", "<img", "\x1b")
	}
	harness.Lacks(t, l.Get(daemon, "/metrics")+l.MustRun("report", "--format=csv"), "calc")
	harness.Lacks(t, l.Get(daemon, "/public/")+l.Get(daemon, "/public/status.json"), "owned", "canary@", harness.Login1, "login.lab.test")
}
