package bench

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"hpcanary/internal/lib/ledger"
)

// writeYearOfJobs writes an export of 3 million runs on 1,000 nodes. One in six fails, and four nodes a day go down under one.
func writeYearOfJobs(path string) error {
	const nodes, hours, jobsAnHour = 1000, 365 * 24, 343
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(file)
	random := rand.New(rand.NewPCG(20, 20))
	for number := range int64(hours) {
		hour := ledger.HourOf(time.Now().Unix()) - (hours-number)*ledger.Hour
		page := ledger.Page{Vantage: "v", Cluster: "hawk", Head: ledger.Head{Hour: hour, ReadUntil: hour + ledger.Hour}}
		page.Nodes = "n[0001-1000]"
		for range 60 {
			page.Busy = append(page.Busy, int64(50*nodes+random.IntN(10*nodes)))
		}
		page.UsersBusy = page.Busy
		for i := range int64(jobsAnHour) {
			job := ledger.Job{ID: fmt.Sprint(number*jobsAnHour + i), End: hour + random.Int64N(ledger.Hour), State: ledger.Completed}
			job.Start = job.End - random.Int64N(2*ledger.Hour)
			job.Submit = job.Start - random.Int64N(ledger.Hour)
			job.User = ledger.HashUser("salt", fmt.Sprint(random.IntN(300)))
			job.Width = int(math.Exp(4 * math.Pow(random.Float64(), 5)))
			first := 1 + random.IntN(nodes-job.Width)
			job.Nodes = fmt.Sprintf("n[%04d-%04d]", first, first+job.Width-1)
			if random.IntN(6) == 0 {
				job.State = ledger.Failed
			}
			if random.IntN(6*jobsAnHour) == 0 {
				job.State = ledger.NodeFail
				lasted := ledger.Span{From: job.End, To: hour + ledger.Hour}
				page.Drains = append(page.Drains, ledger.Drain{Nodes: fmt.Sprintf("n%04d", first), Span: lasted, State: "down"})
			}
			page.Jobs = append(page.Jobs, job)
		}
		err = errors.Join(err, json.NewEncoder(out).Encode(struct {
			Record string `json:"record"`
			ledger.Page
		}{"ledger", page}))
	}
	return errors.Join(err, out.Flush(), file.Close())
}

func BenchmarkBesideNoUsersJobs(b *testing.B) {
	p := newProberWithHistory(b, 365)
	without := costOfCommand(p, 21, "report", "--from=30d")
	if err := writeYearOfJobs(p.Dir + "/jobs.jsonl"); err != nil {
		b.Fatal(err)
	}
	sizeOfState := func() float64 {
		info, _ := os.Stat(p.Dir + "/state/hpcanary.db")
		return float64(info.Size())
	}
	before := sizeOfState()
	intake := costOfCommand(p, 1, "import", "jobs.jsonl")
	p.Write("hpcanary.yaml", p.Read("hpcanary.yaml")+"\n  jobs: {kind: accounting}\nclusters: {hawk: {batch: slurm}}\n")
	with := costOfCommand(p, 21, "report", "--from=30d")
	b.Log(p.MustRun("report", "jobs", "--from=30d"))
	b.ReportMetric(intake.kibibytes*1024/1e6, "intake-MB")
	b.ReportMetric(intake.seconds, "intake-s")
	b.ReportMetric((sizeOfState()-before)/3e6, "bytes-a-job")
	b.ReportMetric(1000*with.seconds, "report-ms")
	b.ReportMetric(with.seconds/without.seconds, "report-with/without")
	b.ReportMetric(0, "ns/op")
}
