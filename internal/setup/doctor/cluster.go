package doctor

import (
	"context"
	"slices"
	"time"

	"hpcanary/config"
	"hpcanary/internal/remote"
	"hpcanary/probes"
)

// clusterExam is the part of an exam that is about one cluster.
type clusterExam struct {
	*exam
	settings *config.Cluster
	cluster  *remote.Cluster
	// direct are the checks that use the login or the agent, and viaElement those that use a compute element.
	direct, viaElement []*probes.Check
	// timeout is the longest that a check allows a login, so that doctor finds fault with nothing that would pass.
	timeout time.Duration
	// nodes are the login nodes that have passed every step so far.
	nodes  []remote.Node
	clocks []clock
}

func examineClusters(ctx context.Context, e *exam) {
	for _, settings := range e.plan.Config.Clusters {
		if !e.includes(settings) {
			continue
		}
		c := newClusterExam(e, settings)
		c.examineCredentials(ctx)
		if settings.Login != nil || len(c.direct) > 0 {
			c.walk(ctx)
		}
		c.examineElements(ctx)
	}
}

// includes reports whether the cluster is one that the user asked about.
func (e *exam) includes(cluster *config.Cluster) bool {
	return e.Cluster == "" || e.Cluster == cluster.Name
}

func newClusterExam(e *exam, settings *config.Cluster) *clusterExam {
	c := &clusterExam{
		exam:     e,
		settings: settings,
		cluster:  e.session.Round(settings, 0).Cluster,
		timeout:  20 * time.Second,
	}
	for _, check := range e.plan.Checks {
		switch {
		case check.Cluster != settings || !check.OnCluster:
		case check.Usage.Via != "":
			c.viaElement = append(c.viaElement, check)
		default:
			c.direct = append(c.direct, check)
			c.timeout = max(c.timeout, min(check.Timeout, time.Minute))
		}
	}
	return c
}

// walk takes the steps from the login name to a job, for as long as some login node has passed them all.
func (c *clusterExam) walk(ctx context.Context) {
	type stage struct {
		name    string
		applies bool
		examine func(context.Context)
	}
	needsAgent := func(check *probes.Check) bool { return check.Usage.Proof == "" }
	usesAgent := c.settings.Agent != "" || len(c.direct) == 0 || slices.ContainsFunc(c.direct, needsAgent)
	usesBatch := usesAgent && c.settings.Batch != ""
	stages := []stage{
		{name: "name", applies: true, examine: c.examineName},
		{name: "key", applies: c.settings.Login != nil && c.settings.Login.ControlSocket == "", examine: c.examineLogins},
		{name: "agent", applies: usesAgent, examine: c.examineAgent},
		{name: "clock", applies: true, examine: c.examineClocks},
		{name: "restriction", applies: c.settings.Login != nil && c.settings.Agent != "", examine: c.examineRestriction},
		{name: "commands", applies: usesBatch, examine: c.examineCommands},
		{name: "queue", applies: usesBatch, examine: c.examineBatch},
	}
	stages = slices.DeleteFunc(stages, func(stage stage) bool { return !stage.applies })
	for i, stage := range stages {
		if ctx.Err() != nil {
			return
		}
		if i > 0 && len(c.nodes) == 0 {
			c.add(untried(stage.name, "this and what follows need the step before", "mend that, and run doctor again"))
			return
		}
		stage.examine(ctx)
	}
}

func (c *clusterExam) add(step Step) {
	step.Cluster = c.settings.Name
	c.exam.add(step)
}
