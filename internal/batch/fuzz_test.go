package batch

import (
	"context"
	"encoding/json"
	"os"
	"strings"
	"testing"

	"hpcanary/internal/process"
)

// FuzzWhatSchedulersPrint changes the scenes of the transcripts. Whatever is read from one must fit into a reply.
func FuzzWhatSchedulersPrint(f *testing.F) {
	for _, name := range []string{"slurm", "gridengine", "pbs", "torque", "arc", "htcondor"} {
		text, err := os.ReadFile("../../testdata/transcripts/" + name + ".txt")
		if err != nil {
			f.Fatal(err)
		}
		for _, body := range strings.Split(string(text), "\n## ")[1:] {
			f.Add(name, body)
		}
	}
	f.Fuzz(func(t *testing.T, name, body string) {
		open, played := contractors(t)[name], readScene(t, body)
		if open == nil {
			return
		}
		system, ctx := open(func(ctx context.Context, calls int, command process.Command) (process.Output, error) {
			if !played.hasAnswer(command) {
				return process.Output{}, nil
			}
			return played.run(ctx, calls, command)
		}), t.Context()
		receipt, _ := system.Submit(ctx, sampleJob)
		jobs, _ := system.Jobs(ctx, []Ticket{{Name: sampleName, ID: receipt.ID}})
		_ = system.Cancel(ctx, jobs)
		read := []any{receipt, jobs}
		if scheduler, is := system.(Scheduler); is {
			_ = scheduler.CompleteNeeds(ctx, jobs)
			machine, _ := scheduler.Machine(ctx)
			machine.Reservations, _ = scheduler.Reservations(ctx)
			groups, _ := scheduler.Groups(ctx)
			load, _ := scheduler.Load(ctx)
			read = append(read, machine, machine.NodesFor("", sampleJob.Walltime), groups, load)
		}
		if _, err := json.Marshal(read); err != nil {
			t.Error(err)
		}
	})
}
