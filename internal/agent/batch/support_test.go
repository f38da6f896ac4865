package batch

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"hpcanary/internal/agent/batch/transcript"
	"hpcanary/internal/lib/fault"
)

// The canary of every transcript, and its owner.
const sampleName, sampleUser = transcript.JobName, transcript.User

var sampleJob = Submission{Request: Request{Nodes: 1, Walltime: time.Minute}, Name: sampleName, Script: "#!/bin/sh\necho proof\n"}

// replaying opens a batch system on a scene of its own transcript.
func replaying(t *testing.T, system, name string) (Scheduler, *transcript.Scene) {
	t.Helper()
	dialect, _ := Find(system)
	s := transcript.Open(t, system, name)
	return dialect.Open(Host{Run: s.Run, Workdir: "/home/canary/.hpcanary", User: sampleUser}), s
}

func finding(err error) string {
	if err == nil {
		return "none"
	}
	failure := fault.From(err)
	text := fmt.Sprint(failure.Status, " ", failure.Reason)
	if errors.Is(err, ErrUncertain) {
		text += " uncertain"
	}
	return text
}
