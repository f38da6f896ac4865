// Package alert tells each receiver of an incident once, and of its end once. Whether a check should alert is health's decision.
//
// An alert passes through these files:
//   - alert.go watches the daemon's status, and hands each new view to one sender for each receiver.
//   - state.go compares the view with what that receiver has been told, and puts messages in its outbox.
//     The sorts of alert open and end by the rules in down.go, degraded.go, blind.go, prober.go and vantages.go.
//     Too many incidents at once share an alert, which storm.go makes.
//   - message.go and wording.go make the messages.
//   - sender.go stores the outbox, and sends from it with retries.
//   - With peers, shared.go takes in what those have delivered, and turn.go keeps two from sending at one time.
//   - receiver.go has the interface through which it sends, and the table of the kinds of receiver. Each kind has a file.
package alert

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/output/deliver"
	"hpcanary/internal/status"
	"hpcanary/internal/store"
	"hpcanary/probes"
)

// gatherNews is how long an evaluation waits after news, because checks that share one query all fail within that time.
const gatherNews = 100 * time.Millisecond

// services are what the dispatcher shares with its senders.
type services struct {
	source *status.Status
	memory *store.Store
	log    *slog.Logger
	board  *board
}

// dispatcher decides when to evaluate the status, and keeps one sender for each receiver. Only Run's goroutine uses it.
type dispatcher struct {
	services
	// senders are keyed by config.Receiver.String.
	senders map[string]*sender
	// incidentMayOpen means that the last evaluation found a failure which is not an incident yet.
	incidentMayOpen bool
	// tidiedFor is the plan for which the states of departed receivers have been dropped.
	tidiedFor *probes.Plan
}

// Run sends alerts until ctx ends. No probe waits while one is sent.
func Run(ctx context.Context, source *status.Status, memory *store.Store, log *slog.Logger) {
	d := &dispatcher{
		services: services{source: source, memory: memory, log: log, board: &board{receivers: map[string]delivered{}}},
		senders:  map[string]*sender{},
	}
	defer d.stopAndWait()
	if !source.AwaitHistory(ctx) {
		return
	}
	if source.Peers != nil { // what the peers have seen and sent meanwhile may make an alert needless
		source.Peers.AwaitContact(ctx)
	}
	lastNews := time.Now()
	for {
		minPause, isTroubled := d.evaluateSafely()
		if !process.Pause(ctx, minPause) {
			return
		}
		hasNews := d.awaitChange(ctx, isTroubled, time.Since(lastNews))
		if hasNews {
			lastNews = time.Now()
			process.Pause(ctx, gatherNews)
		}
	}
}

// awaitChange returns when an evaluation could find something new: because news has come, or because time has passed in trouble.
func (d *dispatcher) awaitChange(ctx context.Context, isTroubled bool, sinceNews time.Duration) (hasNews bool) {
	interval := d.pollInterval(isTroubled, sinceNews)
	for {
		select {
		case <-ctx.Done():
			return false
		case <-d.source.News():
			return true
		case <-time.After(interval):
		}
		if isTroubled || !d.source.IsCalm() {
			return false
		}
		interval = max(interval, time.Second)
	}
}

// pollInterval is how long to wait if no news comes.
func (d *dispatcher) pollInterval(isTroubled bool, sinceNews time.Duration) time.Duration {
	interval := 30 * time.Second
	for _, check := range d.source.Plan().Checks {
		interval = min(interval, check.Rule.BlindAfter.Duration()/4, check.Rule.Interval.Duration())
	}
	if isTroubled {
		// What time alone brings about, such as a recovery that has settled, comes soon after
		// the news that began it. So evaluations grow rarer as the last news grows older.
		interval = min(interval, sinceNews/3)
	}
	if d.incidentMayOpen {
		// After a maintenance window, the failures that open an incident repeat earlier ones, and so do not come as news.
		interval = min(interval, 3*time.Second)
	}
	return interval
}

// evaluateSafely turns a crash in evaluate into a failing delivery in the status.
// It also says how long to pause before the next evaluation, whatever news comes.
func (d *dispatcher) evaluateSafely() (minPause time.Duration, isTroubled bool) {
	d.forgetDepartedReceivers()
	if len(d.senders) == 0 && len(d.source.Plan().Config.Outputs.Receivers) == 0 {
		d.source.HideDelivery(status.Alerting)
		return time.Second, false
	}
	began := time.Now()
	stuck := time.AfterFunc(time.Minute, func() {
		d.source.ShowDelivery(status.Delivery{Name: status.Alerting, Error: "looking for alerts has taken more than a minute"})
	})
	defer stuck.Stop()
	crash := d.source.CatchPanic(func() error {
		isTroubled = d.evaluate()
		return nil
	})
	if crash != nil {
		d.source.ShowDelivery(status.Delivery{Name: status.Alerting, Error: crash.Error()})
		return time.Minute, true // the pause is long because each crash is logged with its stack
	}
	d.source.HideDelivery(status.Alerting)
	// A long history is slow to evaluate. This pause holds it to about a twentieth of a core.
	minPause = max(20*time.Since(began), time.Second)
	return min(minPause, 15*time.Second), isTroubled
}

// evaluate gives each receiver a sender, and each sender the present view.
// It reports whether there is trouble, in which case the mere passing of time may open or end an alert.
func (d *dispatcher) evaluate() (isTroubled bool) {
	viewAt := time.Now()
	view := d.source.View()
	receivers := view.Plan.Config.Outputs.Receivers
	d.stopSendersExcept(receivers)
	for _, settings := range receivers {
		name := settings.String()
		if d.senders[name] == nil {
			d.senders[name] = startSender(d.services, settings)
		}
		isBusy := d.senders[name].update(view, viewAt, settings)
		isTroubled = isTroubled || isBusy
	}
	d.incidentMayOpen = false
	for check, alarm := range view.Alarms {
		state := view.State(check)
		if !d.incidentMayOpen && !alarm.Muted && health.HasFailed(state.Verdict) {
			d.incidentMayOpen = !isInFiringIncident(view, check)
		}
		isTroubled = isTroubled || len(alarm.Incidents) > 0 || !alarm.Sees || len(state.Faults()) > 0
	}
	isTroubled = isTroubled || view.HasAstraySighting()
	someAreStopping := len(d.senders) > len(receivers)
	return isTroubled || someAreStopping || !view.StoreWorks()
}

func isInFiringIncident(view status.View, check string) bool {
	for _, alarm := range view.Alarms {
		for _, incident := range alarm.Firing {
			if incident.Touches(check) {
				return true
			}
		}
	}
	return false
}

// stopSendersExcept does not wait for a sender to end, so that an attempt which is under way delays no other receiver.
// A sender stays in the map until it has ended, so that two never write the state of one receiver.
func (d *dispatcher) stopSendersExcept(kept []config.Receiver) {
	for name, sender := range d.senders {
		if !hasReceiver(kept, name) {
			sender.stop()
		}
		select {
		case <-sender.done:
			delete(d.senders, name)
			d.source.HideDelivery(sender.delivery.Name)
		default:
		}
	}
}

func (d *dispatcher) stopAndWait() {
	senders := slices.Collect(maps.Values(d.senders))
	d.stopSendersExcept(nil)
	for _, sender := range senders {
		<-sender.done
	}
	if len(senders) == 0 || d.memory.IsKept() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), deliver.Timeout)
	defer cancel()
	view := d.source.View()
	var all sync.WaitGroup
	for _, sender := range senders {
		all.Go(func() { sender.withdrawForgotten(ctx, view) })
	}
	all.Wait()
}

// forgetDepartedReceivers drops what waited for a receiver that has left the config. It would be stale if that came back.
func (d *dispatcher) forgetDepartedReceivers() {
	plan := d.source.Plan()
	if plan == d.tidiedFor {
		return
	}
	d.tidiedFor = plan
	for _, key := range d.memory.MemoKeys(memoPrefix) {
		name := strings.TrimPrefix(key, memoPrefix)
		switch {
		case hasReceiver(plan.Config.Outputs.Receivers, name):
		case d.senders[name] != nil: // it may yet write its state
			d.tidiedFor = nil
		default:
			d.memory.Remember(key, nil)
		}
	}
}

func hasReceiver(receivers []config.Receiver, name string) bool {
	return slices.ContainsFunc(receivers, func(settings config.Receiver) bool { return settings.String() == name })
}
