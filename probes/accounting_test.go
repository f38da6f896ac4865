package probes

import (
	"slices"
	"testing"
	"time"

	"hpcanary/internal/lib/ledger"
)

func TestEachHourIsReadAgainAFewTimesAndAGapIsCaughtUp(t *testing.T) {
	const start, day = 1_800_000_000, 24 * ledger.Hour
	reader := recordReader{Round: Round{Interval: 5 * time.Minute}, history: 31 * 24 * time.Hour}
	var known []ledger.Summary
	var readings []int64 // of one hour, after it was whole
	const watched = start + 3*day
	for now := int64(start + 7); now < start+12*day; now += 300 {
		if now > start+day && now < start+2*day {
			continue
		}
		due, unread := reader.dueHours(known, now)
		if isCaughtUp := now > start+2*day+ledger.Hour; isCaughtUp && len(unread) > 2 {
			t.Fatalf("at %d, %d hours are unread", now-start, len(unread))
		}
		for _, hour := range due[:min(len(due), MostRecordQueries)] {
			at := slices.IndexFunc(known, func(summary ledger.Summary) bool { return summary.Hour == hour })
			if at < 0 {
				at = len(known)
				known = append(known, ledger.Summary{Head: ledger.Head{Hour: hour}})
			}
			page := ledger.Page{Head: known[at].Head}
			page.AddAnswer(ledger.Answer{}, min(hour+ledger.Hour, now), now)
			known[at].Head = page.Head
			if hour == watched && page.WholeAt > 0 {
				readings = append(readings, (now-page.WholeAt)/60)
			}
		}
	}
	if want := []int64{0, 5, 20, 80, 320, 1280, 5120}; !slices.Equal(readings, want) {
		t.Errorf("it was read after %v minutes", readings)
	}
}
