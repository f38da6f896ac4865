package lab

import (
	"strings"
	"testing"

	"hpcanary/test/harness"
)

func TestLabALoginBannerStaysText(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureChecks("login: {kind: ssh, every: 2s, timeout: 1m}")
	l.AddToConfig("outputs: {checkmk: {spool: spool, every: 1s}}\nvantage: v\n")
	l.Write("banner", harness.HostileBanner)
	l.On("outside", "mkdir spool")
	l.On(harness.LoginNodes, "cp banner /etc/nologin")
	daemon := l.StartDaemon()
	l.Await("login", "fail nologin", "<script>")

	harness.ExpectNagios(t, l.Run("status", "--format=nagios"), 2, "‹script›", "END")
	junit := harness.JUnitCases(t, l.Run("status", "--format=junit").Stdout)
	harness.Contains(t, junit[2], "failure: nologin", "]]>")

	const spoolFile = "spool/4_hpcanary_v"
	harness.Eventually(t, "the spool file", func() bool { return strings.Contains(l.Read(spoolFile), "forged") })
	localChecks := strings.TrimPrefix(l.Read(spoolFile), "<<<local:sep(0)>>>\n")
	services := harness.CheckmkServices(t, localChecks)
	if len(services) != 2 {
		t.Error(services)
	}

	l.AwaitIncident("login")
	for _, route := range []string{"/", "/checks/login", "/incidents"} {
		page := l.Get(daemon, route)
		harness.Contains(t, page, "&lt;script&gt;document")
		harness.Lacks(t, page, "<script>document", "<img", "\x1b")
	}

	// These outputs do not quote the banner at all.
	harness.Lacks(t, l.Get(daemon, "/metrics"), "calc")
	harness.Lacks(t, l.MustRun("report", "--format=csv"), "calc")
	public := l.Get(daemon, "/public/") + l.Get(daemon, "/public/status.json")
	harness.Lacks(t, public, "owned", "canary@", harness.Login1, "login.lab.test")
}
