package store

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

var epoch = time.Date(2027, 3, 9, 0, 0, 0, 0, time.UTC)

func open(t testing.TB, dir string) *Store {
	t.Helper()
	store, err := Open(dir, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = store.Close() })
	return store
}

func history(t *testing.T, store *Store, check string, from, to time.Time) (found []results.Result) {
	t.Helper()
	err := store.History(check, from, to, func(result results.Result) error {
		found = append(found, result)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// arbitrary makes a result with the oddest numbers, texts and times that the encoding must keep.
func arbitrary(random *rand.Rand) results.Result {
	number := func() float64 {
		anyFinite := math.Float64frombits(random.Uint64() &^ (1 << 52))
		return oneOf(random, 0, anyFinite, -random.Float64(), units.Measured(random.ExpFloat64()), 1e21, math.Inf(1))
	}
	text := func() string { return oneOf(random, "", "a", "é\x00\xff", fmt.Sprint(random.Int())) }
	offset := time.Duration(random.Int64N(1e15))
	start := epoch.Add(offset.Truncate(oneOf(random, time.Nanosecond, time.Microsecond, time.Second)))
	result := results.Result{
		Check:   "c",
		Vantage: "v",
		Origin:  oneOf(random, results.Scheduled, results.Adhoc),
		Target:  text(),
		Seconds: number(),
		Finding: results.Finding{
			Status:  oneOf(random, results.Statuses()...),
			Reason:  results.Reason(text()),
			Phase:   text(),
			Message: text(),
		},
		Start:      start,
		ValidUntil: start.Add(time.Duration(random.Int64N(1e12))),
	}
	for range random.IntN(4) {
		result.Phases.Set(text(), number())
		result.Values.Set(text(), number())
		result.Notes.Set(text(), text())
		result.Units.Set(text(), results.Unit(text()))
		result.Troubles = append(result.Troubles, results.Trouble{
			Targets:  []string{"c1", "c2"}[:1+random.IntN(2)],
			Finding:  results.Finding{Status: results.Fail, Message: "é"},
			Cause:    results.Cause{Part: results.PartMount, Of: "c:/scratch"},
			Sighting: results.Held,
		})
	}
	if random.IntN(500) == 0 { // so that only some chunks have any
		unproven := []results.Unproven{{Why: "busy", Count: 2, Nodes: text()}}
		result.Cover = &results.Cover{Seconds: 60, Nodes: 9, Proven: 7, Unproven: unproven}
		result.GPUs = []results.GPU{{Bus: text(), UUID: text(), Model: text(), Status: results.Warn, Values: result.Values}}
	}
	return result
}

func TestAnyResultComesBackWholeAndInOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	dir := t.TempDir()
	store := open(t, dir)
	written := map[int64]results.Result{}
	for range 60 {
		for range random.IntN(200) {
			result := arbitrary(random)
			if _, taken := written[result.Start.UnixNano()]; !taken {
				written[result.Start.UnixNano()] = result
				store.Add(result)
			}
		}
		if err := store.Flush(); err != nil {
			t.Fatal(err)
		}
	}
	from := epoch.Add(24 * time.Hour)
	to := epoch.Add(240 * time.Hour)
	previous := from
	for _, result := range history(t, open(t, dir), "c", from, to) {
		want := written[result.Start.UnixNano()]
		if !reflect.DeepEqual(result, want) || result.Start.Before(previous) || !result.Start.Before(to) {
			t.Fatalf("after %v came\n%+v, for\n%+v", previous, result, want)
		}
		previous = result.Start
		delete(written, result.Start.UnixNano())
	}
	for _, result := range written {
		if !result.Start.Before(from) && result.Start.Before(to) {
			t.Fatalf("%+v was lost", result)
		}
	}
}

// sample is what the rounds of one kind of check look like.
type sample struct {
	name           string
	targets        int
	phases, values string
}

var (
	sshSample = sample{name: "ssh", targets: 3, phases: "connect handshake auth session"}
	jobSample = sample{name: "job", phases: "submit queue run"}
	samples   = []sample{
		{name: "dns", targets: 2, phases: "query"},
		sshSample,
		{name: "storage", targets: 3, phases: "mount create write fsync read compare stat unlink", values: "write_rate read_rate"},
		{name: "tcp", targets: 200, phases: "connect"},
		jobSample,
	}
)

// round has log-normal timings, and a failure with its own text in one result of 200.
func (s sample) round(random *rand.Rand, number int) (round []results.Result) {
	timing := func() float64 { return units.Elapsed(time.Duration(math.Exp(random.NormFloat64()) * 20e6)) }
	planned := epoch.Add(time.Duration(number) * time.Minute)
	for target := range s.targets + 1 {
		result := results.Result{
			Check:      s.name,
			Vantage:    "mon1",
			Origin:     results.Scheduled,
			Seconds:    timing(),
			Finding:    results.Finding{Status: results.Pass, Message: fmt.Sprintf("all %d targets pass", s.targets)},
			Start:      planned.Add(time.Duration(random.IntN(5)) * time.Millisecond),
			ValidUntil: planned.Add(140 * time.Second),
		}
		if target < s.targets {
			result.Target = fmt.Sprint("192.0.2.", target)
			result.Message = fmt.Sprint("login", target%3, " answered")
			result.Notes.Set(results.NoteHost, fmt.Sprint("login", target%3))
		}
		if s.targets == 0 {
			result.Notes = results.Notes{
				{Name: results.NoteToken, Value: fmt.Sprintf("%016x", random.Uint64())},
				{Name: results.NoteJob, Value: fmt.Sprint(4_000_000 + number*97 + random.IntN(97))},
				{Name: results.NoteNode, Value: fmt.Sprintf("c%03d", random.IntN(400))},
			}
			result.Message = "the canary ran on " + result.Notes[2].Value
		}
		if target < s.targets || s.targets == 0 {
			for phase := range strings.FieldsSeq(s.phases) {
				result.Phases.Set(phase, timing())
			}
			for name := range strings.FieldsSeq(s.values) {
				result.Values.Set(name, units.Measured(1e6/timing()))
			}
		}
		if random.IntN(200) == 0 {
			message := fmt.Sprint("no answer for ", timing(), "s")
			result.Finding = results.Finding{Status: results.Fail, Reason: results.ReasonTimeout, Phase: "auth", Message: message}
		}
		round = append(round, result)
	}
	return round
}

// bytesPerResult divides the size of the whole database file by its results.
func bytesPerResult(t testing.TB, kind sample, atLeast, roundsPerCommit int) float64 {
	t.Helper()
	random := rand.New(rand.NewPCG(2, 2))
	dir := t.TempDir()
	store := open(t, dir)
	count := 0
	for number := 0; count < atLeast; number++ {
		round := kind.round(random, number)
		for _, result := range round {
			store.Add(result)
		}
		store.SetLatestRound(round)
		count += len(round)
		if number%roundsPerCommit == 0 {
			if err := store.Flush(); err != nil {
				t.Fatal(err)
			}
		}
	}
	closeErr := store.Close()
	info, err := os.Stat(filepath.Join(dir, fileName))
	if err := errors.Join(closeErr, err); err != nil {
		t.Fatal(err)
	}
	return float64(info.Size()) / float64(count)
}

func TestAResultTakesAtMost40Bytes(t *testing.T) {
	for _, kind := range samples {
		if size := bytesPerResult(t, kind, 60_000, 200); size > 40 {
			t.Errorf("%s: %.1f bytes a result", kind.name, size)
		}
	}
}

func BenchmarkDiskPerResult(b *testing.B) {
	for _, kind := range samples {
		b.Run(kind.name, func(b *testing.B) {
			for b.Loop() {
				b.ReportMetric(bytesPerResult(b, kind, 100_000, 1), "bytes/result")
			}
		})
	}
}

func TestADamagedChunkIsNamedAndStopsNothing(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 3))
	chunk := encodeChunk(sshSample.round(random, 0))
	for i := range chunk {
		damaged := bytes.Clone(chunk)
		damaged[i] ^= 0x10
		if _, err := decodeChunk(damaged, stream{}); err == nil {
			t.Fatalf("a change of byte %d went unnoticed", i)
		}
	}
	store := open(t, t.TempDir())
	for number := range 2 * mostLooseChunks {
		store.Add(jobSample.round(random, number)[0])
		if err := store.Flush(); err != nil {
			t.Fatal(err)
		}
		if _, err := store.db.Exec(`UPDATE chunks SET data = x'00' WHERE first_ms < ?`, epoch.Add(time.Second).UnixMilli()); err != nil {
			t.Fatal(err)
		}
	}
	err := store.History("job", epoch, epoch.Add(time.Hour), func(results.Result) error { return nil })
	if !errors.Is(err, errDamaged) {
		t.Errorf("got %v", err)
	}
	if later := history(t, store, "job", epoch.Add(time.Second), epoch.Add(time.Hour)); len(later) != 2*mostLooseChunks-1 {
		t.Errorf("%d later results are left", len(later))
	}
}

func TestAFailedCommitLosesNothing(t *testing.T) {
	store := open(t, t.TempDir())
	round := sshSample.round(rand.New(rand.NewPCG(4, 4)), 0)
	store.Add(round[0])
	store.SetLatestRound(round)
	for _, step := range []struct {
		statement string
		works     bool
	}{
		{statement: `ALTER TABLE latest_rounds RENAME TO away`, works: false},
		{statement: `ALTER TABLE away RENAME TO latest_rounds`, works: true},
	} {
		if _, err := store.db.Exec(step.statement); err != nil {
			t.Fatal(err)
		}
		if err := store.Flush(); (err == nil) != step.works {
			t.Fatalf("after %s: %v", step.statement, err)
		}
	}
	rounds, err := store.LatestRounds("mon1")
	stored := history(t, store, "ssh", epoch, epoch.Add(time.Hour))
	if err != nil || len(stored) != 1 || !reflect.DeepEqual(rounds, [][]results.Result{round}) {
		t.Errorf("got %v and %v, %v", stored, rounds, err)
	}
}

func TestManyOpenANewFolderAtOnce(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "odd name?#%")
	var all sync.WaitGroup
	for i := range 8 {
		all.Go(func() {
			store, err := Open(dir, slog.Default())
			if err == nil {
				err = errors.Join(store.AddJob(Job{Token: fmt.Sprint(i)}), store.Close())
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	all.Wait()
	if jobs, err := open(t, dir).Jobs(); len(jobs) != 8 {
		t.Errorf("got %d jobs, %v", len(jobs), err)
	}
}

func TestAClaimIsHeldUntilReleased(t *testing.T) {
	store := open(t, t.TempDir())
	release, err := store.Claim("probe-1")
	if err != nil || !store.IsClaimed("probe-1") || store.IsClaimed("probe-2") {
		t.Fatal("the claim does not show: ", err)
	}
	release()
	if store.IsClaimed("probe-1") {
		t.Error("the claim outlived its release")
	}
}
