package batch

import (
	"context"
	"encoding/json"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"hpcanary/internal/lib/process"
)

// FuzzWhatSchedulersPrint changes the scenes of the transcripts. Whatever is read from one must fit into a reply,
// and only a canary may be listed, under an id that no client would take for an option.
func FuzzWhatSchedulersPrint(f *testing.F) {
	for _, name := range []string{"slurm", "gridengine", "pbs", "torque", "arc", "htcondor"} {
		text, err := os.ReadFile("../../../testdata/transcripts/" + name + ".txt")
		if err != nil {
			f.Fatal(err)
		}
		for _, body := range strings.Split(string(text), "\n## ")[1:] {
			f.Add(name, body)
		}
	}
	f.Add("htcondor", "$ condor_q\n"+`[{"ClusterId": -1, "JobBatchName": "`+sampleName+`"}]`+"\n[rc=0]")
	f.Add("arc", "$ POST\n[rc=500]\n$ GET /jobs/..%2Fx/diagnose/status\nACCEPTED\n[rc=200]\n$ GET\n<jobs><job><id>../x</id></job></jobs>\njobname="+sampleName+"\n[rc=200]")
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
		for _, job := range jobs {
			if !canaryName.MatchString(job.Name) || job.ID == "" || job.ID[0] == '-' || strings.ContainsAny(job.ID, " \n/") || job.State == "" {
				t.Errorf("it listed %+v", job)
			}
		}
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

// FuzzArgs reads a site's arguments, one on each line. What a reading keeps must hide nothing that the policy limits.
func FuzzArgs(f *testing.F) {
	for _, seed := range []string{
		"--part=standard -N 4 -A ops --time=1:30:00 -Mbeta --exclusive", "-q long -ar 7 -l h_rt=0:10:0,h=c1 -soft -q fast -hard -pe smp 2",
		"-q a -l select=2:ncpus=4,walltime=10:00 -W group_list=x -v A=1", "-l nodes=2:ppn=4:ib,mem=1gb -A ops -h",
	} {
		f.Add(strings.ReplaceAll(seed, " ", "\n"))
	}
	f.Fuzz(func(t *testing.T, lines string) {
		for _, dialect := range dialects {
			first, err := dialect.ReadArgs(Request{Nodes: 1, Walltime: time.Minute, Args: strings.Split(lines, "\n")})
			if err != nil {
				continue
			}
			again, err := dialect.ReadArgs(first.Request)
			if err != nil || first.Nodes < 1 || first.Walltime <= 0 || !reflect.DeepEqual(first.Request, again.Request) {
				t.Errorf("%s reads %+v, and from that %+v, %v", dialect.Name, first, again, err)
			}
		}
	})
}
