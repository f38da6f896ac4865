package remote

import (
	"context"
	"testing"
	"testing/synctest"

	"hpcanary/config"
	"hpcanary/internal/lib/fault"
)

// stuckShell is an account whose commands never end.
type stuckShell struct{}

func (stuckShell) close() {}

func (stuckShell) run(ctx context.Context, _ command) (exit, error) {
	<-ctx.Done()
	return exit{}, ctx.Err()
}

func TestACopyOfTheAgentThatHangsStartsABackOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := Open(&config.Cluster{Workdir: "/w"}, nil, memory{}, Obey)
		defer cluster.Close()
		ctx, cancel := context.WithTimeout(t.Context(), stagingLimit)
		defer cancel()
		upload := func() error { return cluster.upload(ctx, stuckShell{}, Node{}, &binary{}, "/w/agent") }
		err := cluster.backoff.do(ctx, attempt{server: "a"}, upload)
		if got := fault.From(err); got.RetryAt.IsZero() {
			t.Errorf("got %+v", got)
		}
	})
}
