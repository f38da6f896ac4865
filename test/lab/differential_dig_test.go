package lab

import (
	"testing"

	"hpcanary/test/harness"
)

const (
	// dig exits 0 on any reply, so it has worked only if it printed an address.
	hasAddress = ` +short +time=1 it.lab.test | grep -Ex '[0-9.]+'`

	ofAuthority  = "kind: dns, query: it.lab.test, servers: [10.77.0.54]"
	digAuthority = "dig @10.77.0.54" + hasAddress
	ofSystem     = "kind: dns, query: it.lab.test, timeout: 20s"
	digSystem    = "dig" + hasAddress
	manyRecords  = `for i in {1..120}; do zone "it A 10.77.1.$i"; done; `
)

// againstDig asks Unbound, which asks NSD. For a site's script, zone adds records, unbound adds lines to the resolver's
// config, and filter adds an nftables rule for packets from outside.
var againstDig = comparison{
	host: "dns",
	reset: `[ -e /run/clean.tar ] || tar cf /run/clean.tar conf/{zone,unbound.conf}
		tar xf /run/clean.tar
		nft 'flush ruleset; add table inet site; add chain inet site in { type filter hook input priority 0; }'
		zone() { printf '%s\n' "$@" >>conf/zone; }
		unbound() { printf '%s\n' server: "$@" >>conf/unbound.conf; }
		filter() { nft "add rule inet site in ip saddr 10.77.0.2 $1"; }`,
	apply: `for pid in $(cat /run/{nsd,unbound}.pid); do kill $pid; timeout 60 tail --pid=$pid -s .01 -f /dev/null; done
		lab _start nsd unbound
		lab call await dig +time=1 @10.77.0.54 lab.test`,
	prepare: `echo nameserver 10.77.0.53 >/etc/resolv.conf`,
	tool:    "dig @10.77.0.53" + hasAddress,
	check:   "kind: dns, query: it.lab.test, servers: [10.77.0.53]",
}

var dnsSites = []site{
	{name: "an address", server: `zone 'it A 10.77.0.11'`, user: works},
	{name: "a wildcard", server: `zone '* A 10.77.0.11'`, user: works},
	{name: "an alias in capitals", server: `zone 'IT CNAME Login.LAB.test.'`, user: works},
	{name: "a renamed branch", server: `zone 'it CNAME login.old' 'old DNAME new' 'login.new A 10.77.0.11'`, user: works},
	{name: "fifteen aliases", check: ofAuthority, tool: digAuthority, user: works,
		server: `zone 'it CNAME a1' 'a15 A 10.77.0.11'; for i in {1..14}; do zone "a$i CNAME a$((i + 1))"; done`},
	{name: "an alias of nothing", server: `zone 'it CNAME gone'`, user: failsForAll, want: "fail nxdomain"},
	{name: "a loop of aliases", server: `zone 'it CNAME that' 'that CNAME it'`, check: ofAuthority, tool: digAuthority, user: failsForAll},
	{name: "only names below it", server: `zone 'below.it A 10.77.0.11'`, user: failsForAll, want: "fail nodata"},
	{name: "only a referral", server: `zone 'it NS login1'`, check: ofAuthority, tool: digAuthority, user: failsForAll},
	{name: "private addresses are filtered", server: `zone 'it A 10.77.0.11'; unbound 'private-address: 10.0.0.0/8'`, user: failsForAll},
	{name: "the resolver refuses", server: `zone 'it A 10.77.0.11'; unbound 'access-control: 10.77.0.2/32 refuse'`,
		user: failsUnexplained, want: "fail refused"},
	{name: "no TCP", server: `zone 'it A 10.77.0.11'; filter 'tcp dport 53 reject with tcp reset'`, user: works},
	{name: "small datagrams", server: manyRecords + `unbound 'max-udp-size: 512'`, user: works},
	{name: "a long answer and no TCP", server: manyRecords + `filter 'tcp dport 53 reject with tcp reset'`, user: failsForAll},
	{name: "two packets in three are lost", user: works, // of those that ask for a name whose first label is "it"
		server: `zone 'it A 10.77.0.11'; filter 'udp dport 53 @th,160,24 0x026974 numgen inc mod 3 != 2 drop'`},
	{name: "the first resolver is dead", server: `zone 'it A 10.77.0.11'`, check: ofSystem, tool: digSystem, user: works,
		client: `sed -i '1i nameserver 10.77.0.10' /etc/resolv.conf`},
	{name: "a wildcard in the search domain", server: `zone '*.search A 10.77.0.12' 'it A 10.77.0.11'`, user: works,
		client: `echo search search.lab.test >>/etc/resolv.conf`, check: ofSystem + ", expect: 10.77.0.11", tool: digSystem},
}

func TestLabWeAgreeWithDig(t *testing.T) {
	againstDig.run(harness.NewLab(t), dnsSites)
}
