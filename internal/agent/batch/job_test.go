package batch

import (
	"testing"
)

func TestAStateThatIsNotKnownHasNotEnded(t *testing.T) {
	if JobState("hibernating").Ended() {
		t.Error("a job in a newer agent's state would be neither followed nor cancelled")
	}
}

func TestTheLocalSystemHasNoJobsBeforeItsWorkdirIsMade(t *testing.T) {
	system := localDialect.Open(Host{Workdir: t.TempDir() + "/new"})
	jobs, err := system.Jobs(t.Context(), nil)
	if len(jobs) > 0 || err != nil {
		t.Errorf("got %+v, %v", jobs, err)
	}
}
