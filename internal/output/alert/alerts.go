package alert

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/status"
	"hpcanary/internal/store"
)

// alerts is what all couriers share.
type alerts struct {
	source *status.Status
	memory store.Memory
	log    *slog.Logger
	// mayOpen means that the last look found a failure which is no incident yet. It belongs to Run's goroutine.
	mayOpen bool
}

// sameMoment is how long a look waits after news, since checks that share one query all fail within it.
const sameMoment = 100 * time.Millisecond

// Run sends alerts until ctx ends. No probe waits while one is sent.
func Run(ctx context.Context, source *status.Status, memory store.Memory, log *slog.Logger) {
	a := &alerts{source: source, memory: memory, log: log}
	couriers := map[string]*courier{}
	defer func() {
		a.dismiss(couriers, nil)
		for _, courier := range couriers {
			<-courier.done
		}
	}()
	if !a.source.AwaitHistory(ctx) {
		return
	}
	for lastNews := time.Now(); ; {
		rest, isTroubled := a.lookOnce(couriers)
		if !process.Pause(ctx, rest) {
			return
		}
		if a.awaitNext(ctx, isTroubled, time.Since(lastNews)) {
			lastNews = time.Now()
			process.Pause(ctx, sameMoment)
		}
	}
}

// awaitNext returns when a look could find something new. What time alone brings about, such as a recovery that
// has settled, comes soon after the news that began it, so the looks grow rarer as the last news ages.
func (a *alerts) awaitNext(ctx context.Context, isTroubled bool, sinceNews time.Duration) (isNews bool) {
	pause := 30 * time.Second
	for _, check := range a.source.Plan().Checks {
		pause = min(pause, check.Rule.BlindAfter.Duration()/4, check.Rule.Interval.Duration())
	}
	if isTroubled {
		pause = min(pause, sinceNews/3)
	}
	if a.mayOpen { // after a window, the failures that count are no news
		pause = min(pause, 3*time.Second)
	}
	for {
		select {
		case <-ctx.Done():
			return false
		case <-a.source.News():
			return true
		case <-time.After(pause):
		}
		if isTroubled || !a.source.IsCalm() {
			return false
		}
		pause = max(pause, time.Second)
	}
}

// lookOnce says how long to rest before the next look, whatever comes.
func (a *alerts) lookOnce(couriers map[string]*courier) (rest time.Duration, isTroubled bool) {
	if len(couriers)+len(a.source.Plan().Config.Outputs.Receivers) == 0 {
		a.source.Withdraw(status.Alerting)
		return time.Second, false
	}
	began := time.Now()
	if crash := a.source.Survive(func() error { isTroubled = a.look(couriers); return nil }); crash != nil {
		a.source.Show(status.Delivery{Name: status.Alerting, Error: crash.Error()})
		return time.Minute, true // each is logged with its stack
	}
	a.source.Withdraw(status.Alerting)
	return min(max(time.Second, 20*time.Since(began)), 15*time.Second), isTroubled // a long history takes a twentieth of a core at most
}

// look gives each receiver a courier, and each courier the present. It reports whether the mere passing of time may bring news.
func (a *alerts) look(couriers map[string]*courier) (isTroubled bool) {
	view := a.source.View()
	receivers := view.Plan.Config.Outputs.Receivers
	a.dismiss(couriers, receivers)
	for _, receiver := range receivers {
		if couriers[receiver.String()] == nil {
			couriers[receiver.String()] = a.newCourier(receiver)
		}
		isTroubled = couriers[receiver.String()].look(view, receiver) || isTroubled
	}
	a.mayOpen = false
	for check, alarm := range view.Alarms {
		a.mayOpen = a.mayOpen || (!alarm.Muted && health.HasFailed(view.State(check).Verdict) && !isInIncident(view, check))
		isTroubled = isTroubled || len(alarm.Incidents) > 0 || !alarm.Sees || len(view.State(check).Faults()) > 0
	}
	return isTroubled || len(couriers) > len(receivers)
}

func isInIncident(view status.View, check string) bool {
	for _, alarm := range view.Alarms {
		if slices.ContainsFunc(alarm.Ringing, func(incident *health.Incident) bool { return incident.Touches(check) }) {
			return true
		}
	}
	return false
}

// dismiss waits for none, so that an attempt which is under way delays no other receiver. A courier
// keeps its place until it has ended, so that no two ever hold one account.
func (a *alerts) dismiss(couriers map[string]*courier, kept []config.Receiver) {
	for name, courier := range couriers {
		if !slices.ContainsFunc(kept, func(receiver config.Receiver) bool { return receiver.String() == name }) {
			courier.stop()
		}
		select {
		case <-courier.done:
			delete(couriers, name)
			a.source.Withdraw(courier.delivery.Name)
		default:
		}
	}
}
