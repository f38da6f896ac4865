package lab

import (
	"cmp"
	"testing"

	"hpcanary/results"
	"hpcanary/test/harness"
)

// outcome is how a user's own tool fares at a site, with the canary's account.
type outcome string

const (
	// works forbids a fail.
	works outcome = "works"
	// failsForUs means that others get in. It forbids both a fail and a pass.
	failsForUs outcome = "fails for our account or client alone"
	// failsUnexplained means that nothing shows a client whether others get in. It forbids a pass.
	failsUnexplained outcome = "fails without a cause"
	// failsForAll forbids a pass.
	failsForAll outcome = "fails for everyone"
)

// comparison runs a user's own tool and hpcanary against the same target, at one site after another.
// Its scripts run with bash -e, as root.
type comparison struct {
	// host is where the sites are set up. There, reset runs before each site's server script, and apply after it.
	host, reset, apply string
	// prepare runs on outside, before each site's client script.
	prepare string
	// tool is the user's command on outside. It has worked if it exits 0.
	tool string
	// cluster has the keys of the cluster, and check those of the one check.
	cluster, check string
}

// site is a row of a comparison.
type site struct {
	name string
	// server is a script for the comparison's host, and client one for outside.
	server, client string
	// env has variables for both the tool and hpcanary, as in "A=1 B=2".
	env string
	// tool, cluster and check replace those of the comparison.
	tool, cluster, check string

	user outcome
	// want is hpcanary's verdict, as for harness.Matches. It is a pass by default where the tool works, and else a fail.
	want string
	// says has words of the verdict's message.
	says string
}

func (c comparison) run(l *harness.Lab, sites []site) {
	for _, s := range sites {
		l.T.(*testing.T).Run(s.name, func(t *testing.T) {
			prober := *l.Prober
			prober.T = t
			lab := *l
			lab.Prober = &prober
			c.try(&lab, s)
		})
	}
}

func (c comparison) try(l *harness.Lab, s site) {
	l.On(c.host, c.reset+"\n"+s.server+"\n"+c.apply)
	l.On("outside", "rm -rf state\n"+c.prepare+"\n"+s.client)
	exports := ""
	if s.env != "" {
		exports = "export " + s.env + "\n"
	}
	l.ConfigureCluster(cmp.Or(s.cluster, c.cluster, harness.SlurmCluster), "it: {"+cmp.Or(s.check, c.check)+"}")
	ours := harness.ParseProbe(l.T, l.Script(exports+"hpcanary probe --deadline=150s --format=json"))
	theirs := l.Try("outside", exports+cmp.Or(s.tool, c.tool))
	if (theirs.Code == 0) != (s.user == works) {
		l.T.Fatalf("the row says that the user's tool %s, but it gave %s", s.user, theirs)
	}

	want := s.want
	if want == "" && s.user == works {
		want = "pass"
	}
	verdict := ours.Expect("it", cmp.Or(want, "fail"), s.says)
	isFalseAlarm := verdict.Status == results.Fail && (s.user == works || s.user == failsForUs)
	isFalsePass := verdict.Status.Up() && s.user != works
	if isFalseAlarm || isFalsePass {
		l.T.Errorf("the user's tool %s, and hpcanary says %+v", s.user, verdict.Finding)
	}
}
