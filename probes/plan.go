// Package probes holds one file for each kind of check. A probe observes once and
// returns; when it runs and what its results mean are decided elsewhere.
package probes

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"hpcanary/canary"
	"hpcanary/canary/sweep"
	"hpcanary/config"
	"hpcanary/internal/agent"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/remote"
	"hpcanary/results"
)

// kinds holds every kind of check, with the function that reads its keys.
var kinds = []struct {
	name string
	read func(*config.Check) probe
}{
	{"dns", readDNS},
	{"ssh", readSSH},
	{"job", readJob},
	{"storage", readStorage},
	{"fabric", readFabric},
	{"soak", readSoak},
	{"nodes", readNodes},
	{"controller", readController},
	{"command", readCommand},
	{"tcp", readTCP},
	{"http", readHTTP},
}

// probe is what a kind makes of a check's keys.
type probe struct {
	// subject says in a few words what is tested.
	subject string
	// every, timeout and quorum are the kind's defaults. A zero quorum is all.
	every, timeout   time.Duration
	quorum           config.Quorum
	onCluster, inJob bool
	// answers are the users' questions that its verdict speaks to.
	answers []health.Question
	// tests is the part that it is there to test, if other checks can meet that part's faults too.
	tests results.Cause
	// matters, if set, is false for the results that are no trouble.
	matters func(results.Result) bool
	reach   reach
	mounts  *mountMemory
	// mayPin means that its job can be sent to chosen nodes.
	mayPin, isSoak bool
	// cheap means that it may run out of turn, however long its timeout.
	cheap bool
	// phases and values are what a limit may name.
	phases []string
	values []value
	// jobValues are those of a job as a whole, and not of its nodes.
	jobValues []value
	// defaultLimits hold for the measures that the config sets none on.
	defaultLimits []health.Limit
	speeds        []sweep.Speed
	// digest, if set, reworks what a job's nodes reported.
	digest func(ctx context.Context, round Round, order canary.Order, seen *Observation)
	// keepsItsShape means that its job cannot be cut into a sweep's chunks.
	keepsItsShape bool
	// sweep is set for a check that can run on every node.
	sweep *sweep.Check
	// openValues means that a limit may also name a value that only running will show.
	openValues bool
	judgedOn   string
	usage      Usage
	// targets is how many there are, where the config says.
	targets int
	tasks   func(context.Context, Round) ([]Task, error)
	shaped  Shaper
}

// Shaper gives the tasks of a check's job at another width and length, as a series of its own. Zero keeps the check's.
type Shaper func(series string, nodes int, length time.Duration) (func(context.Context, Round) ([]Task, error), error)

type value struct {
	name      string
	dimension units.Dimension
}

// Usage is what a check asks of the agent, from which a policy can be written.
type Usage struct {
	// Job is submitted, or Task is run on each login node.
	Job  *agent.Job
	Task *payload.Task
	// Via names the compute element that the job goes through, in which case no login is used.
	Via string
	// Rotates means that the job is sent to the nodes that were tested longest ago.
	Rotates bool
	// Proof is set for a check that only logs in, and so needs no agent.
	Proof remote.Proof
	// Calls is what a round asks of the controller, apart from any job.
	Calls int
}

var anyOne = config.Quorum{Count: 1}

// Check is a configured check, ready to run, with its kind's defaults filled in.
type Check struct {
	*config.Check
	Kind, Subject string
	// OnCluster means that it uses its cluster's login or agent.
	OnCluster bool
	// InJob means that it runs in a batch job, which may outlast a round.
	InJob bool
	// Answers are the users' questions that its verdict speaks to.
	Answers []health.Question
	Limits  []health.Limit
	Pace
	Rule config.CheckRule
	// LeavesLogins means that another check tells of the login nodes which this one cannot get into.
	LeavesLogins bool
	// MayPin means that its job can be sent to chosen nodes.
	MayPin bool
	// JudgedOn, if set, is the one target that decides the verdict.
	JudgedOn string
	Usage    Usage
	// Speeds are the measures on which a target is held against its peers and its past.
	Speeds []sweep.Speed
	// Sweep is nil for a check that cannot run on every node.
	Sweep *sweep.Check
	// Digest changes with the check's settings and its cluster's.
	Digest string
	// Shaped is set for a check that runs in a job.
	Shaped Shaper
	// Measures says what a value or phase of that name is, if the check can have it.
	Measures func(name string) (dimension units.Dimension, known bool)
	// Tasks finds a round's targets. Its error is a finding about the whole check.
	Tasks func(context.Context, Round) ([]Task, error)

	matters func(results.Result) bool
	reach   reach
	mounts  *mountMemory
}

// Observing returns the check with a round that only gives what was seen already.
// A quorum that is not zero stands in for the kind's default.
func (c *Check) Observing(seen Observation, quorum config.Quorum) *Check {
	changed, settings := *c, *c.Check
	if !c.Section.Has("quorum") {
		settings.Quorum = cmp.Or(quorum, c.Quorum)
	}
	changed.Check = &settings
	changed.Tasks = always(Task{SelfTimed: true, Run: func(context.Context) Observation { return seen }})
	return &changed
}

// Plan is a config that is fit to run.
type Plan struct {
	Config *config.Config
	Checks []*Check
	// Access holds the loaded credentials of each cluster that has a login.
	Access map[*config.Cluster]*remote.Access
}

// Check is nil if none has that name.
func (p *Plan) Check(name string) *Check {
	if at := slices.IndexFunc(p.Checks, func(check *Check) bool { return check.Name == name }); at >= 0 {
		return p.Checks[at]
	}
	return nil
}

// Load reads and checks a config and the key files that it names, and contacts
// nothing. Its error lists every problem that it found.
func Load(path string) (*Plan, error) { return load(path, true) }

// Read is Load for a command that runs no check, and so needs no key.
func Read(path string) (*Plan, error) { return load(path, false) }

func load(path string, withKeys bool) (*Plan, error) {
	settings, err := config.Load(path)
	if err != nil {
		return nil, err
	}
	plan := &Plan{Config: settings, Access: map[*config.Cluster]*remote.Access{}}
	for _, cluster := range settings.Clusters {
		checkBatch(cluster)
		if withKeys {
			plan.Access[cluster] = remote.LoadAccess(cluster.Login)
			for _, element := range cluster.Elements {
				checkElement(element)
			}
		}
	}
	for _, check := range settings.Checks {
		plan.Checks = append(plan.Checks, readCheck(check))
	}
	if err := settings.File.Err(); err != nil {
		return nil, err
	}
	for _, cluster := range settings.Clusters {
		plan.warnOfBudget(cluster)
	}
	plan.relate()
	for _, check := range plan.Checks {
		settings.Rules.Checks = append(settings.Rules.Checks, check.Rule)
	}
	return plan, nil
}

// checkBatch rejects what the cluster's batch system cannot do.
func checkBatch(cluster *config.Cluster) {
	dialect, known := batch.Find(cluster.Batch)
	if !known && cluster.Batch != "" {
		cluster.Section.Reject("batch", fmt.Sprintf("%q is not a supported batch system; %s", cluster.Batch, yamlfile.Suggest(cluster.Batch, batch.Names())))
		return
	}
	if cluster.BatchCluster != "" && !dialect.HasClusters {
		cluster.Section.Reject("batch_cluster", "only Slurm's clients address another cluster in this way; choose the server or cell in the setup line")
	}
	if cluster.Parallel != "" && !dialect.NeedsParallel {
		cluster.Section.Reject("parallel_environment", "only Grid Engine has parallel environments; remove it")
	}
}

func (p *Plan) warnOfBudget(cluster *config.Cluster) {
	wanted := 0.0
	for _, check := range p.Checks {
		if check.Cluster == cluster {
			wanted += float64(check.Usage.Calls) / check.Schedule.Interval(time.Now()).Minutes()
		}
	}
	dialect, _ := batch.Find(cluster.Batch)
	if share := max(cluster.Budget-dialect.Costs.Look(), 0); wanted > float64(share) {
		cluster.Section.Warn("calls_per_minute", fmt.Sprintf("the nodes and controller checks want %s calls a minute, and %d are left beside waiting jobs, "+
			"so some rounds will reuse an answer; run them less often, or raise this", units.Format(wanted, units.Count), share))
	}
}

func readCheck(settings *config.Check) *Check {
	names := make([]string, len(kinds))
	for i, kind := range kinds {
		names[i] = kind.name
	}
	settings.Section.Require("kind", "ssh")
	name := yamlfile.Value(settings.Section, "kind", yamlfile.OneOf(names...), "")
	for _, kind := range kinds {
		if kind.name == name {
			check := newCheck(settings, kind.read(settings))
			check.Kind = name
			settings.Section.Finish()
			return check
		}
	}
	return nil // without its kind, there is no telling which of its keys are wrong
}

func newCheck(settings *config.Check, probe probe) *Check {
	if settings.Schedule.Cron == "" {
		settings.Schedule.Every = cmp.Or(settings.Schedule.Every, probe.every)
	}
	if !probe.inJob {
		probe.timeout = min(probe.timeout, settings.Schedule.Interval(time.Now())*8/10)
	}
	settings.Timeout = cmp.Or(settings.Timeout, probe.timeout)
	settings.Quorum = cmp.Or(settings.Quorum, probe.quorum, config.Quorum{Share: 1})
	if probe.targets > 0 && settings.Quorum.Count > probe.targets {
		settings.Section.Reject("quorum", fmt.Sprintf("there are not that many targets, so it could never pass; set it to %d or less", probe.targets))
	}
	limits := readLimits(settings.Section, probe)
	if probe.sweep != nil {
		probe.sweep.Limits = limits
	}
	pace, rule := readPace(settings, probe)
	return &Check{
		Pace: pace, Rule: rule, Shaped: probe.shaped, Measures: probe.measure,
		Speeds: probe.speeds, Sweep: probe.sweep, Digest: digestOf(settings, probe),
		MayPin: probe.mayPin, matters: probe.matters, reach: probe.reach, mounts: probe.mounts,
		Check: settings, Subject: probe.subject, OnCluster: probe.onCluster, InJob: probe.inJob, Answers: probe.answers,
		Limits: limits, JudgedOn: probe.judgedOn, Usage: probe.usage, Tasks: probe.tasks,
	}
}

// digestOf is for when all of the check's keys have been read.
func digestOf(check *config.Check, probe probe) string {
	digest := sha256.New()
	values := slices.SortedFunc(slices.Values(probe.values), func(a, b value) int { return cmp.Compare(a.name, b.name) })
	fmt.Fprintln(
		digest,
		check.Section.Digest("every", "timeout", "cluster"),
		check.Schedule.Every,
		check.Schedule.Cron,
		check.Timeout,
		values,
	)
	if probe.onCluster && check.Cluster != nil {
		fmt.Fprintln(digest, check.Cluster.Name, check.Cluster.Section.Digest())
	}
	return fmt.Sprintf("%.8x", digest.Sum(nil))
}

// requireCluster rejects a check that has no cluster, and reports whether it has one.
func requireCluster(check *config.Check) bool {
	if check.Cluster == nil && !check.Section.Has("cluster") {
		check.Section.Reject("", "it needs a cluster; add one under clusters, and if there are several, name one with cluster: NAME")
	}
	return check.Cluster != nil
}
