package lab

import (
	"testing"

	"hpcanary/test/harness"
)

// The lab's two name servers: Unbound, which asks NSD, and NSD, which has the zone.
const (
	resolver  = "10.77.0.53"
	authority = "10.77.0.54"
)

// editZone runs a script that changes conf/zone, and has NSD read it.
func editZone(l *harness.Lab, script string) {
	l.T.Helper()
	l.StopService("dns", "nsd")
	l.On("dns", script)
	l.StartService("dns", "nsd")
}

func TestLabD1ResolverDown(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureChecks(
		"dns: {kind: dns, query: login.lab.test, servers: [10.77.0.53, 10.77.0.54], timeout: 3s}",
		"system: {kind: dns, query: login, timeout: 3s}",
		"login: {kind: ssh, timeout: 3s}")
	l.Probe("dns", "system").ExpectAllPass()
	expect := func(how, want string) {
		t.Helper()
		fault := l.BeginFault("D1").Case(how)
		report := l.Probe()
		fault.Record(report.Expect("dns "+resolver, want))
		report.Expect("dns "+authority, "pass")
		report.Expect("dns", "warn")
		report.Expect("system", want)
		report.Expect("login", "fail resolve")
	}
	l.Signal("dns", "unbound", "STOP")
	expect("frozen", "fail timeout")

	l.Signal("dns", "unbound", "CONT")
	l.StopService("dns", "unbound")
	l.On("dns", "sysctl -w net.ipv4.icmp_ratemask=0") // or the kernel would answer only some of the queries
	expect("stopped", "fail refused")
}

func TestLabD2BrokenZone(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureChecks(
		"dns: {kind: dns, query: login.lab.test, servers: [10.77.0.53, 10.77.0.54], timeout: 30s}",
		"system: {kind: dns, query: login.lab.test, timeout: 30s}",
		"alias: {kind: dns, query: hpc.lab.test, servers: [10.77.0.54]}",
		"other: {kind: dns, query: login1.lab.test, servers: [10.77.0.53, 10.77.0.54], timeout: 30s}")
	expect := func(how, want, ofAnotherName string) {
		t.Helper()
		fault := l.BeginFault("D2").Case(how)
		report := l.Probe()
		fault.Record(report.Expect("dns "+resolver, want))
		for _, subject := range []string{"dns " + authority, "dns", "system", "alias"} {
			report.Expect(subject, want)
		}
		report.Expect("other", ofAnotherName)
	}
	editZone(l, `sed -i '/^login  *A/d' conf/zone; echo 'login TXT "moved"' >>conf/zone`)
	expect("no address", "fail nodata", "pass")
	editZone(l, `sed -i '/^login /d' conf/zone`)
	expect("no name", "fail nxdomain", "pass")
	editZone(l, "rm conf/zone")
	expect("no zone file", "fail servfail", "fail servfail")
}

func TestLabD3AddressDropsOut(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureChecks(
		"dns: {kind: dns, query: login.lab.test, expect: [10.77.0.13, 10.77.0.11, 10.77.0.12]}",
		"some: {kind: dns, query: login.lab.test, expect: [10.77.0.13, 10.77.0.11, 10.77.0.12], match: within}",
		"login: {kind: ssh, quorum: 3}")
	l.Probe().ExpectAllPass()

	editZone(l, `sed -i '/^login .*0.12$/d' conf/zone`)
	fault := l.BeginFault("D3")
	report := l.Probe()
	fault.Record(report.Expect("dns", "fail mismatch"), "lacks "+harness.Login2)
	report.Expect("some", "pass")
	report.Expect("login", "fail mismatch", "only 2")
}

func TestLabRecordTypesAliasesAndLongAnswers(t *testing.T) {
	l := harness.NewLab(t)
	editZone(l, `for i in $(seq 40); do echo "forty A 10.77.1.$i"; done >>conf/zone
		for i in $(seq 120); do echo "many A 10.77.1.$i"; done >>conf/zone
		echo '@ MX 10 Login1' >>conf/zone
		echo 'say TXT "a \"b\" \195\169" "c"' >>conf/zone
		echo '_ssh._tcp SRV 0 1 22 login2' >>conf/zone
		echo 'loop CNAME pool' >>conf/zone
		echo 'pool CNAME loop' >>conf/zone`)
	ask := func(name, keys string) string { return name + ": {kind: dns, servers: 10.77.0.54, " + keys + "}" }
	l.ConfigureChecks(
		ask("forty", "query: forty.lab.test"),
		ask("many", "query: many.lab.test"),
		ask("alias", "query: HPC.lab.test"),
		ask("six", "query: dual.lab.test, type: aaaa, expect: 'FD77:0::12'"),
		ask("mail", "query: lab.test, type: MX, expect: 10 login1.lab.test."),
		ask("text", `query: say.lab.test, type: TXT, expect: 'a "b" éc'`),
		ask("cname", "query: hpc.lab.test, type: CNAME, expect: front.lab.test"),
		ask("own", "query: lab.test, type: SOA, authoritative: true, tcp: true"),
		ask("loop", "query: loop.lab.test"),
		"service: {kind: dns, query: _ssh._tcp, type: SRV, expect: 0 1 22 login2.lab.test}",
		"cached: {kind: dns, servers: 10.77.0.53, query: login.lab.test, authoritative: true}")

	report := l.Probe()
	for _, check := range []string{"six", "mail", "text", "cname", "own", "service"} {
		report.Expect(check, "pass")
	}
	report.Expect("forty", "pass", "40 A records")
	many := report.Expect("many "+authority, "pass", "120 A records")
	harness.ExpectPhases(t, many, "query tcp_fallback")
	alias := report.Expect("alias "+authority, "pass", "3 A records")
	harness.ExpectNote(t, alias, "chain", "hpc.lab.test -> front.lab.test -> login.lab.test")
	report.Expect("loop", "fail")
	report.Expect("cached", "fail")
}

func TestLabD4DNSBrokenOnlyInside(t *testing.T) {
	l := harness.NewLab(t)
	l.ConfigureChecks(
		"outside: {kind: dns, query: login.lab.test}",
		"inside: {kind: dns, query: login.lab.test, from: login, timeout: 10s}")
	l.On("login2", "echo nameserver 10.77.0.10 >/etc/resolv.conf")
	fault := l.BeginFault("D4")
	report := l.Probe()
	report.Expect("outside", "pass")
	fault.Record(report.ExpectOnly("inside", harness.Login2, "fail refused"))
	report.Expect("inside", "warn")
}

func TestLabAnAliasThatLeavesItsZone(t *testing.T) {
	l := harness.NewLab(t)
	editZone(l, `printf '%s\n' 'away CNAME portal.other.test.' 'bare CNAME text' 'text TXT x' >>conf/zone`)
	l.ConfigureChecks(
		"away: {kind: dns, authoritative: true, servers: [10.77.0.54], query: away.lab.test}",
		"bare: {kind: dns, authoritative: true, servers: [10.77.0.54], query: bare.lab.test}")
	report := l.Probe()
	report.Expect("away", "pass", "portal.other.test")
	report.Expect("bare", "fail nodata")
}
