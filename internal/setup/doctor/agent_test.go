package doctor

import (
	"strings"
	"testing"

	"hpcanary/config"
	"hpcanary/internal/agent"
	"hpcanary/internal/remote"
)

func TestACrashWhileAskingANodeIsOneStep(t *testing.T) {
	e := newExam(quietOptions())
	withoutCluster := &clusterExam{exam: e, settings: &config.Cluster{}, nodes: []remote.Node{{}}}
	good := withoutCluster.askAll(t.Context(), "agent", agent.Request{}, func(*Step) {})
	steps := e.report.Steps
	if len(good) > 0 || len(steps) != 1 || !strings.Contains(steps[0].Message, "crashed") {
		t.Errorf("got %+v and %+v", good, steps)
	}
}
