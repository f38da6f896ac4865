package report

import (
	"bytes"
	"cmp"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"
	"time"

	"hpcanary/config"
	"hpcanary/internal/health/userjobs"
	"hpcanary/internal/lib/ledger"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// newJobsFixture has a machine of ten nodes, half of which are always busy.
func newJobsFixture(t *testing.T, bounds ...config.Bound) *fixture {
	f := newFixture(t, "jobs", "scratch")
	f.Rules.Bounds = bounds
	for _, name := range f.Checks {
		rule := config.DefaultCheckRule(name, time.Minute, false)
		rule.Cluster = "hawk"
		f.Rules.Checks = append(f.Rules.Checks, rule)
	}
	f.Rules.Checks[0].Tests = results.Cause{Part: results.PartRecords, Of: "hawk"}
	return f
}

func at(since time.Duration) int64 { return epoch.Add(since).Unix() }

func userJob(id string, state ledger.State, node string, end time.Duration) ledger.Job {
	return ledger.Job{ID: id, User: "u", State: state, Nodes: node, Width: 1, Submit: at(end - hour), Start: at(end - hour), End: at(end)}
}

// read stores what the records have of one hour.
func (f *fixture) read(number int, jobs []ledger.Job, drains ...ledger.Drain) {
	span := ledger.Span{From: at(time.Duration(number) * hour), To: at(time.Duration(number+1) * hour)}
	reading := ledger.Reading{Nodes: "n[0-9]", Busy: slices.Repeat([]int64{300}, 60), UsersBusy: slices.Repeat([]int64{300}, 60)}
	reading.Jobs = slices.DeleteFunc(slices.Clone(jobs), func(job ledger.Job) bool { return !span.Holds(job.End) })
	for _, drain := range drains {
		if drain.From < span.To && drain.To >= span.From {
			drain.To = min(drain.To, span.To)
			reading.Drains = append(reading.Drains, drain)
		}
	}
	f.must(f.Store.Ledger("v", "hawk").Update(span.From, func(page *ledger.Page) {
		page.AddAnswer(ledger.Answer{Reading: reading}, span.To, span.To)
		page.AddAnswer(ledger.Answer{Reading: reading}, span.To, span.To+ledger.Settling)
	}))
}

func (f *fixture) failOn(node string, from, until time.Duration) {
	verdict := f.verdict("scratch", results.Warn, from, until)
	verdict.Reason = results.ReasonHung
	hung := results.Finding{Status: results.Fail, Reason: results.ReasonHung}
	verdict.Troubles = []results.Trouble{{Targets: []string{node}, Finding: hung}}
	f.Store.Add(verdict)
	f.add("scratch", results.Pass, until, until+hour)
}

// The report reads the jobs of only some hours. It must give what judging every run against every fault does.
func TestEachRunCountsOnceHoweverOftenAndLateItIsRead(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 20))
		moment := func() time.Duration { return time.Duration(random.IntN(12*3600)) * time.Second }
		f := newJobsFixture(t)
		var jobs []ledger.Job
		for i := range 600 {
			state := []ledger.State{ledger.Completed, ledger.Failed, ledger.NodeFail}[random.IntN(201)/100]
			jobs = append(jobs, userJob(fmt.Sprint(i%50), state, fmt.Sprint("n", random.IntN(3)), moment())) // the ids wrap
		}
		left := moment().Round(hour) + moment()/100 - 4*time.Minute + time.Duration(seed%2)*hour
		left = min(max(left, time.Minute), 11*hour)
		drain := ledger.Drain{Nodes: "n1", Span: ledger.Span{From: at(left), To: at(left + 3*hour)}, State: "down"}
		failed := moment()
		f.failOn("n2", failed, failed+time.Minute)
		for _, number := range slices.Concat(random.Perm(12), random.Perm(12)) {
			f.read(number, jobs[:random.IntN(len(jobs))], drain)
			f.read(number, jobs, drain)
			f.read(number, nil) // it has been purged
		}

		period := span(moment()/4, 12*hour-moment()/4)
		evidence := userjobs.NewEvidence([]userjobs.Fault{
			{Nodes: []string{"n1"}, From: drain.From, To: drain.From},
			{Nodes: []string{"n2"}, From: at(failed), To: at(failed + time.Minute)},
		}, nil)
		want := map[userjobs.Blame]int64{}
		for _, job := range jobs {
			if period.Holds(ledger.Time(job.End)) {
				want[evidence.Judge(job).Blame]++
			}
		}
		got := f.report(period).UserJobs
		ofUsers := got.Ended - got.SystemFailed - got.SystemLikely
		if got.SystemFailed != want[userjobs.System] || got.SystemLikely != want[userjobs.Likely] || ofUsers != want[userjobs.User] {
			t.Errorf("seed %d: want %v, got %+v", seed, want, got)
		}
	}
}

// aDayWithTwoLosses has ten runs. A node's failure ends one, and another fails while its node fails a check.
func aDayWithTwoLosses(f *fixture, hoursRead int) {
	jobs := []ledger.Job{userJob("1", ledger.NodeFail, "n1", 2*hour), userJob("2", ledger.Failed, "n2", 20*hour)}
	for i := range 8 {
		jobs = append(jobs, userJob(fmt.Sprint(3+i), ledger.Completed, "n3", 5*hour))
	}
	f.failOn("n2", 20*hour, 21*hour)
	for number := range hoursRead {
		span := ledger.Span{From: at(2 * hour), To: at(8 * hour)}
		f.read(number, jobs, ledger.Drain{Nodes: "n1", Span: span, State: "down", Reason: "psu"})
	}
}

func TestTheFiguresOfUsersJobs(t *testing.T) {
	f := newJobsFixture(t)
	aDayWithTwoLosses(f, 24)
	report := f.report(span(0, day))
	jobs := report.UserJobs
	cost := *report.Incidents[0].Cost
	got := fmt.Sprint(jobs.NodeHoursLost, jobs.NodeDays, *jobs.Rate, *jobs.MTBF, jobs.Utilisation, jobs.Widths[1].Expected, cost)
	if got != "2 5 400 43200 50% 0.2018 {1 1}" {
		t.Errorf("got %s", got)
	}

	var export bytes.Buffer
	f.must(store.WriteExport(&export, f.Store, store.ImportedRules{Vantage: "v", Rules: f.Rules}, nil, span(0, day)))
	f.must(WithExport(&export, "export", Choice{}, slog.Default(), func(source Source) error {
		history, err := source.Open(nil, span(0, day))
		if again := history.Report(nil).UserJobs; !reflect.DeepEqual(again, jobs) {
			t.Errorf("the export gives %+v", again)
		}
		return err
	}))
}

func TestABoundIsDecidedOnlyBeyondDoubt(t *testing.T) {
	for _, test := range []struct {
		bound     config.Bound
		hoursRead int
		want      results.Status
	}{
		{config.Bound{Of: "jobs", Figure: config.MaxJobsLost, Limit: 0.2}, 24, results.Pass},
		{config.Bound{Of: "jobs", Figure: config.MaxJobsLost, Limit: 0.2}, 23, results.Unknown},
		{config.Bound{Of: "jobs", Figure: config.MaxJobsLost, Limit: 0.2}, 0, results.Unknown},
		{config.Bound{Of: "jobs", Figure: config.MaxJobsLost, Limit: 0.1}, 24, results.Unknown},
		{config.Bound{Of: "jobs", Figure: config.MaxNodeHoursLost, Limit: 0.09}, 24, results.Fail},
		{config.Bound{Of: "jobs", Figure: config.MinMTBF, Limit: 12 * 3600}, 24, results.Pass},
		{config.Bound{Of: "jobs", Figure: config.MinMTBF, Limit: 25 * 3600}, 24, results.Fail},
		{config.Bound{Of: "jobs", Figure: config.MinUtilisation, Limit: 0.5}, 24, results.Pass},
		{config.Bound{Of: "jobs", Figure: config.MinUtilisation, Limit: 0.51}, 24, results.Fail},
		// The check has two outages, and one gap.
		{config.Bound{Of: "jobs", Figure: config.MaxOutages, Limit: 3}, 0, results.Pass},
		{config.Bound{Of: "jobs", Figure: config.MaxOutages, Limit: 2}, 0, results.Unknown},
		{config.Bound{Of: "jobs", Figure: config.MaxOutages, Limit: 1}, 0, results.Fail},
		{config.Bound{Of: "both", Figure: config.MinMTBF, Limit: 7 * 3600}, 0, results.Pass},
		{config.Bound{Of: "both", Figure: config.MinMTBF, Limit: 11 * 3600}, 0, results.Unknown},
		{config.Bound{Of: "both", Figure: config.MinMTBF, Limit: 12 * 3600}, 0, results.Fail},
	} {
		f := newJobsFixture(t, test.bound)
		f.Rules.Services = []config.Service{{Name: "both", Members: []string{"jobs"}}}
		aDayWithTwoLosses(f, test.hoursRead)
		for i, status := range []results.Status{results.Pass, results.Fail, results.Pass, results.Fail, results.Pass, results.Unknown} {
			f.add("jobs", status, time.Duration(i)*hour, time.Duration(i+1)*hour)
		}
		f.add("jobs", results.Pass, 6*hour, day)
		if got := f.report(span(0, day)).Outcomes[0]; got.Status != test.want {
			t.Errorf("%+v with %d hours: got %s, %s", test.bound, test.hoursRead, got.Status, got.Message)
		}
	}
}

func TestARecordForEachNode(t *testing.T) {
	f := newJobsFixture(t)
	aDayWithTwoLosses(f, 24)
	f.must(f.Store.Flush())
	history, err := f.Open(nil, span(4*hour, 28*hour))
	f.must(err)
	records, err := history.ByTarget(nil)
	f.must(err)
	var got []string
	for _, record := range records.Targets[:3] {
		repair := *cmp.Or(record.MeanRepair, new(Millis))
		got = append(got, fmt.Sprintln(record.Target, record.Availability, record.Unknown.Duration(), record.Outages, repair.Duration(),
			record.Drains, record.FailedChecks, record.JobsLost))
	}
	want := []string{"n1 80% 4h0m0s 1 6h0m0s 1 0 0\n", "n2 95% 4h0m0s 1 1h0m0s 0 1 1\n", "n0 100% 4h0m0s 0 0s 0 0 0\n"}
	if len(records.Targets) != 10 || !slices.Equal(got, want) || records.Targets[0].History[0].Message != "psu" {
		t.Errorf("got %q", got)
	}
}

func TestABoundWaitsForRecordsThatMayBeLate(t *testing.T) {
	f := newJobsFixture(t, config.Bound{Of: "jobs", Figure: config.MaxJobsLost, Limit: 0.2})
	aDayWithTwoLosses(f, 23)
	for _, step := range []struct {
		readAfter int64
		want      results.Status
	}{{0, results.Unknown}, {ledger.Settling - 1, results.Unknown}, {ledger.Settling, results.Pass}} {
		read := func(page *ledger.Page) { page.AddAnswer(ledger.Answer{}, at(day), at(day)+step.readAfter) }
		f.must(f.Store.Ledger("v", "hawk").Update(at(23*hour), read))
		if got := f.report(span(0, day)).Outcomes[0]; got.Status != step.want {
			t.Errorf("after %d s: got %+v", step.readAfter, got)
		}
	}
}

func TestAShortPeriodThatIsUnderWayDoesNotPassOnPartOfItsRecords(t *testing.T) {
	f := newJobsFixture(t, config.Bound{Of: "jobs", Figure: config.MaxJobsLost, Limit: 0.5})
	aDayWithTwoLosses(f, 24)
	f.read(23, []ledger.Job{userJob("2", ledger.Completed, "n1", day-time.Minute)})
	f.Now = epoch.Add(day + 2*time.Minute)
	for from, want := range map[time.Duration]results.Status{0: results.Pass, day - 4*time.Minute: results.Unknown} {
		if got := f.report(span(from, day+2*time.Minute)).Outcomes[0]; got.Status != want {
			t.Errorf("from %v: got %+v", from, got)
		}
	}
}
