package status

import (
	"slices"
	"time"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/plaintext"
)

// Delivery is how a push or a receiver of alerts is doing.
type Delivery struct {
	Name string `json:"name"`
	// Error is that of the last attempt, if it failed.
	Error   string    `json:"error,omitempty"`
	Last    time.Time `json:"last_delivered,omitzero"`
	Waiting int       `json:"waiting"`
	Dropped int       `json:"dropped"`
}

// Alerting names the Delivery that is shown only while the search for alerts crashes.
const Alerting = "alerts"

// CannotAlert reports whether an incident would go untold.
func (v View) CannotAlert() bool {
	return slices.ContainsFunc(v.Deliveries, func(delivery Delivery) bool { return delivery.Name == Alerting })
}

// Attempted takes in an attempt's outcome, and logs it if that is a change.
func (w *Status) Attempted(delivery *Delivery, err error) {
	wasFailing := delivery.Error != ""
	if err != nil {
		delivery.Error = plaintext.Line(err.Error(), 400)
		if !wasFailing {
			w.log.Warn("cannot deliver, and will go on trying", "to", delivery.Name, "error", delivery.Error)
		}
		return
	}
	delivery.Error = ""
	delivery.Last = time.Now().Truncate(time.Millisecond).UTC()
	if wasFailing {
		w.log.Info("delivering again", "to", delivery.Name)
	}
}

// Survive makes a panic in the work an error, so that no output can end the probing.
func (w *Status) Survive(work func() error) (err error) {
	defer fault.Catch(w.log, func(crash *fault.Error) { err = crash })
	return work()
}

// Show puts the delivery into views, in the place of any of its name.
func (w *Status) Show(delivery Delivery) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.deliveries[delivery.Name] = delivery
}

// Withdraw undoes Show.
func (w *Status) Withdraw(name string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.deliveries, name)
}

type callCount struct {
	at    time.Time
	calls map[string]int64
}

// rateSpan is the time over which calls to a controller are averaged.
const rateSpan = 10 * time.Minute

func (w *Status) countCalls(calls map[string]int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.counts = append(w.counts, callCount{time.Now(), calls})
	for len(w.counts) > 1 && time.Since(w.counts[1].at) >= rateSpan {
		w.counts = w.counts[1:]
	}
}

// callRates needs mu.
func (w *Status) callRates(calls map[string]int64) map[string]float64 {
	from := callCount{at: w.started}
	rates := map[string]float64{}
	if len(w.counts) > 0 && time.Since(w.counts[0].at) >= rateSpan {
		from = w.counts[0]
	}
	for cluster, count := range calls {
		rates[cluster] = float64(max(count-from.calls[cluster], 0)) / max(time.Since(from.at).Minutes(), 1)
	}
	return rates
}
