package baseline

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// machine gives a baseline the jobs of a fabric check, one each quarter of an hour.
type machine struct {
	Baseline
	now time.Time
	// rates holds those that are not 10 GB/s, by node.
	rates map[string]float64
}

func newMachine() *machine {
	rules := Rules{Measures: []Measure{bandwidth}, InJob: true, Zone: time.UTC}
	return &machine{Baseline: Baseline{Rules: rules}, now: newYear, rates: map[string]float64{}}
}

// job runs on so many nodes from the first on. Those from n100 are of another class, which has half the rate.
func (m *machine) job(first, width int) (verdict results.Result, nodes []results.Result) {
	m.now = m.now.Add(15 * time.Minute)
	passed := results.Result{Start: m.now, Finding: results.Finding{Status: results.Pass}}
	for i := first; i < first+width; i++ {
		node := passed
		node.Target = fmt.Sprint("n", i)
		rate, isSet := m.rates[node.Target]
		if !isSet {
			rate = 10e9 / float64(1+i/100)
		}
		node.Values.Set(bandwidth.Name, rate)
		node.Notes.Set(results.NoteClass, fmt.Sprint("class ", i/100))
		nodes = append(nodes, node)
	}
	m.LearnJob(nodes, m.now)
	m.MarkNodes(nodes, false)
	m.MarkVerdict(&passed, nodes, false)
	return passed, nodes
}

func (m *machine) warmUp(t *testing.T) {
	t.Helper()
	for i := range 400 {
		if verdict, nodes := m.job(i%200, 1); verdict.Status != results.Pass || nodes[0].Status != results.Pass {
			t.Fatalf("job %d: %+v %+v", i, verdict.Finding, nodes[0].Finding)
		}
	}
}

func expectSlowed(t *testing.T, result results.Result, words string) {
	t.Helper()
	if result.Status != results.Warn || result.Reason != results.ReasonSlowed || !strings.Contains(result.Message, words) {
		t.Errorf("got %+v, want %q", result.Finding, words)
	}
}

func TestAMachineThatSlowsIsToldAsAWholeAndBlamesNoNode(t *testing.T) {
	m := newMachine()
	m.warmUp(t)
	for i := range 100 {
		m.rates[fmt.Sprint("n", i)] = 1e9
	}
	m.job(1, 1)
	if verdict, _ := m.job(2, 1); verdict.Status != results.Pass || !m.SuspectsStep(m.now) {
		t.Errorf("after two jobs: %+v", verdict.Finding)
	}
	verdict, _ := m.job(3, 1)
	expectSlowed(t, verdict, "bandwidth has gone from 10GB/s to 1GB/s, since 2027-01-05 04:15 UTC")
	for range 5 {
		if _, nodes := m.job(1, 1); nodes[0].Status != results.Pass {
			t.Errorf("got %+v", nodes[0].Finding)
		}
	}
	verdict, _ = m.job(150, 1)
	expectSlowed(t, verdict, "to 1GB/s")

	clear(m.rates)
	m.job(4, 1)
	if verdict, _ = m.job(5, 1); verdict.Status != results.Pass {
		t.Errorf("after the repair: %+v", verdict.Finding)
	}
}

func TestOneSlowNodeIsToldByItsNameUntilItIsAccepted(t *testing.T) {
	m := newMachine()
	m.warmUp(t)
	m.rates["n7"] = 1e9
	m.job(5, 4)
	if doubted := m.Doubted(); len(doubted) != 1 || doubted[0] != "n7" {
		t.Errorf("got %v", doubted)
	}
	m.job(7, 1)
	for range 5 {
		verdict, nodes := m.job(7, 1)
		expectSlowed(t, nodes[0], "bandwidth is 1GB/s, and 10GB/s on its peers")
		if verdict.Status != results.Pass {
			t.Errorf("the machine was blamed: %+v", verdict.Finding)
		}
	}
	m.Accept(m.now)
	for range 5 {
		if verdict, nodes := m.job(7, 1); nodes[0].Status != results.Pass || verdict.Status != results.Pass {
			t.Errorf("after it was accepted: %+v, %+v", nodes[0].Finding, verdict.Finding)
		}
	}
}

func TestWideJobsAreNotHeldAgainstNarrowOnes(t *testing.T) {
	m := newMachine()
	m.warmUp(t)
	for i := range 64 {
		m.rates[fmt.Sprint("n", i)] = 1e9
	}
	for range 12 {
		if verdict, nodes := m.job(0, 64); verdict.Status != results.Pass || nodes[0].Status != results.Pass {
			t.Fatalf("got %+v, %+v", verdict.Finding, nodes[0].Finding)
		}
	}
}

// logins gives each login node a sample, and returns the result of the last.
func logins(b *Baseline, at time.Time, seconds ...float64) (result results.Result) {
	for i, took := range seconds {
		result = results.Result{Target: fmt.Sprint("login", i), Start: at, Seconds: took, Finding: results.Finding{Status: results.Pass}}
		b.Learn(&result)
		b.Mark(&result, false)
	}
	return result
}

func loginRules() Rules {
	return Rules{Measures: []Measure{{Name: health.WholeTime, Dimension: units.Seconds, Margin: 1}}, HasPeers: true, Zone: time.UTC}
}

func TestAChangeThatUsersWouldNotNoticeIsNotTold(t *testing.T) {
	b := &Baseline{Rules: loginRules()}
	for i := range 10_000 {
		took := 0.02 * math.Pow(20, float64(i/5000))
		if result := logins(b, newYear.Add(time.Duration(i)*time.Minute), took); result.Status != results.Pass {
			t.Fatalf("got %+v", result.Finding)
		}
	}
}

func TestALoginNodeThatWasAlwaysSlowIsUnlikeItsPeers(t *testing.T) {
	b := &Baseline{Rules: loginRules()}
	var result results.Result
	for i := range 12 {
		result = logins(b, newYear.Add(time.Duration(i)*time.Minute), 0.2, 0.3, 5)
	}
	expectSlowed(t, result, "the time taken is 5s, and 245ms on its peers")
}

func TestALargeDailySwingIsLearned(t *testing.T) {
	b := &Baseline{Rules: loginRules()}
	for i := range 30 * 24 * 12 {
		at := newYear.Add(time.Duration(i) * 5 * time.Minute)
		took := math.Exp(1.2 * (1 - math.Cos(2*math.Pi*float64(i)/(24*12)))) // from 1 s to 11 s
		if result := logins(b, at, took); result.Status != results.Pass {
			t.Fatalf("at %v: %+v", at, result.Finding)
		}
	}
}

func TestASlowdownOutlastsTheMemo(t *testing.T) {
	series := newNoisySeries(3)
	series.run(10*day, constant(1))
	series.run(day, constant(0.5))
	memo, err := json.Marshal(series.baseline)
	series.baseline = Baseline{Rules: series.baseline.Rules}
	if err != nil || json.Unmarshal(memo, &series.baseline) != nil {
		t.Fatal(err)
	}
	expectSlowed(t, series.next(0.5), "has gone from")
	series.baseline.Accept(series.now)
	if alerts, _, _ := series.run(20*day, constant(0.5)); alerts > 0 {
		t.Error("the level that was accepted is told")
	}
}

func TestBurstsThatKeepComingAreToldTwiceAndALastingStepAlways(t *testing.T) {
	series := newNoisySeries(2)
	series.run(10*day, constant(1))
	inBursts := func(age time.Duration) float64 {
		if age%(7*time.Hour) < 40*time.Minute {
			return 0.1
		}
		return 1
	}
	if alerts, _, _ := series.run(10*day, inBursts); alerts != 2 {
		t.Errorf("%d bursts were told", alerts)
	}
	if alerts, delay, _ := series.run(day, constant(0.1)); alerts != 1 || delay > 3*time.Hour {
		t.Errorf("a step gave %d alerts, after %v", alerts, delay)
	}
}

func TestARateOfZeroIsTheWorstSlowdown(t *testing.T) {
	series := newNoisySeries(4)
	series.run(7*day, constant(1))
	series.run(day/2, constant(0))
	expectSlowed(t, series.next(0), "to 0B/s")
	series.run(day, constant(1))
	if result := series.next(1); result.Status != results.Pass {
		t.Errorf("after its recovery: %+v", result.Finding)
	}
}

func TestANodeThatStaysBehindLeavesNoGapAfterItsMachineRecovers(t *testing.T) {
	m := newMachine()
	m.warmUp(t)
	for i := range 6 {
		m.rates[fmt.Sprint("n", i)] = 1e9
	}
	for range 12 {
		m.job(0, 6)
	}
	m.rates = map[string]float64{"n3": 1e9}
	for i := range 12 {
		verdict, nodes := m.job(0, 6)
		isNamed := nodes[3].Status == results.Warn
		if (verdict.Status == results.Pass && !isNamed) || (i == 11 && verdict.Status != results.Pass) || nodes[2].Status != results.Pass {
			t.Fatalf("job %d: %+v, %+v", i, verdict.Finding, nodes[3].Finding)
		}
	}
}
