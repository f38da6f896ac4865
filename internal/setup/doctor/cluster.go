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
	// direct checks use the login or the agent, and relayed ones a compute element.
	direct, relayed []*probes.Check
	// timeout is the longest that a check allows a login, so that doctor finds fault with nothing that would pass.
	timeout time.Duration
	// nodes are the login nodes that have passed every step so far.
	nodes  []remote.Node
	clocks []clock
}

func examineClusters(ctx context.Context, e *exam) {
	for _, settings := range e.plan.Config.Clusters {
		if e.Cluster != "" && e.Cluster != settings.Name {
			continue
		}
		c := &clusterExam{exam: e, settings: settings, cluster: e.session.Round(settings, 0).Cluster, timeout: 20 * time.Second}
		for _, check := range e.plan.Checks {
			switch {
			case check.Cluster != settings || !check.OnCluster:
			case check.Usage.Via != "":
				c.relayed = append(c.relayed, check)
			default:
				c.direct, c.timeout = append(c.direct, check), max(c.timeout, min(check.Timeout, time.Minute))
			}
		}
		c.examineCredentials()
		if settings.Login != nil || len(c.direct) > 0 {
			c.walk(ctx)
		}
		c.examineElements(ctx)
	}
}

// walk goes on while some login node is fit for the next step.
func (c *clusterExam) walk(ctx context.Context) {
	type stage struct {
		name    string
		applies bool
		examine func(context.Context)
	}
	usesAgent := c.settings.Agent != "" || len(c.direct) == 0 || slices.ContainsFunc(c.direct, func(check *probes.Check) bool { return check.Usage.Proof == "" })
	usesBatch := usesAgent && c.settings.Batch != ""
	stages := slices.DeleteFunc([]stage{
		{"name", true, c.examineName},
		{"key", c.settings.Login != nil && c.settings.Login.ControlSocket == "", c.examineLogins},
		{"agent", usesAgent, c.examineAgent},
		{"clock", true, c.examineClocks},
		{"restriction", c.settings.Login != nil && c.settings.Agent != "", c.examineRestriction},
		{"commands", usesBatch, c.examineCommands},
		{"queue", usesBatch, c.examineBatch},
	}, func(stage stage) bool { return !stage.applies })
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
