package alert

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"hpcanary/internal/config"
	"hpcanary/internal/memo"
	"hpcanary/internal/outlet"
	"hpcanary/internal/process"
	"hpcanary/internal/watch"
)

// alerts is what all couriers share.
type alerts struct {
	source *watch.Watch
	memory memo.Memory
	log    *slog.Logger
}

// Run sends alerts until ctx ends. No probe waits while one is sent.
func Run(ctx context.Context, source *watch.Watch, memory memo.Memory, log *slog.Logger) {
	(&alerts{source, memory, log}).run(ctx)
}

func (a *alerts) run(ctx context.Context) {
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
		least, most := a.lookOnce(couriers, lastNews)
		if !process.Pause(ctx, least) {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-a.source.News():
			lastNews = time.Now()
		case <-time.After(most - least):
		}
	}
}

// lookOnce says how long to wait before the next look: at least, and at most if no news comes.
func (a *alerts) lookOnce(couriers map[string]*courier, lastNews time.Time) (least, most time.Duration) {
	const quiet, troubled = 2 * time.Minute, 30 * time.Second
	plan := a.source.Plan()
	if len(couriers)+len(plan.Config.Outlets.Receivers) == 0 {
		a.source.Withdraw(watch.Alerting)
		return time.Second, quiet
	}
	began, isTroubled := time.Now(), false
	if crash := a.source.Survive(func() error { isTroubled = a.look(couriers); return nil }); crash != nil {
		a.source.Show(watch.Delivery{Name: watch.Alerting, Error: crash.Error()})
		return time.Minute, time.Minute // each is logged with its stack
	}
	a.source.Withdraw(watch.Alerting)
	least = min(max(time.Second, 20*time.Since(began)), 15*time.Second) // a long history takes a twentieth of a core at most
	most = quiet
	for _, check := range plan.Checks {
		most = min(most, check.Rule.BlindAfter.Duration()/4, 4*check.Rule.Interval.Duration())
	}
	if isTroubled { // what time alone brings about comes soon after the news that began it
		most = min(most, troubled, time.Since(lastNews)/5)
	}
	return least, max(least, most)
}

// look gives each receiver a courier, and each courier the present. It reports whether the mere passing of time may bring news.
func (a *alerts) look(couriers map[string]*courier) (isTroubled bool) {
	view := a.source.View()
	receivers := view.Plan.Config.Outlets.Receivers
	a.dismiss(couriers, receivers)
	for _, receiver := range receivers {
		if couriers[receiver.String()] == nil {
			couriers[receiver.String()] = a.newCourier(receiver)
		}
		isTroubled = couriers[receiver.String()].look(view, receiver) || isTroubled
	}
	for _, alarm := range view.Alarms {
		isTroubled = isTroubled || len(alarm.Incidents) > 0 || !alarm.Sees
	}
	return isTroubled || len(couriers) > len(receivers)
}

// dismiss waits for none, so that an attempt which is under way delays no other receiver. A courier
// keeps its place until it has ended, so that no two ever hold one account.
func (a *alerts) dismiss(couriers map[string]*courier, kept []outlet.Receiver) {
	for name, courier := range couriers {
		if !slices.ContainsFunc(kept, func(receiver outlet.Receiver) bool { return receiver.String() == name }) {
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

// Test sends one message that says it is a test, once.
func Test(ctx context.Context, settings *config.Config, receiver outlet.Receiver) error {
	return send(ctx, receiver, []message{ofTest(settings, receiver.Name, receiver.Checks)})
}

// Rehearse goes as far as it can without telling anybody anything, and says how far that is.
func Rehearse(ctx context.Context, receiver outlet.Receiver) (shown string, _ error) {
	switch receiver.Kind {
	case outlet.Email:
		return receiver.Server.String() + " lets us in", sendMail(ctx, receiver.Mail)
	case outlet.Alertmanager:
		return "it takes an empty list of alerts", send(ctx, receiver, nil)
	default:
		return "its server answers", receiver.Endpoint.Knock(ctx)
	}
}

// send takes several messages only for an Alertmanager.
func send(ctx context.Context, receiver outlet.Receiver, batch []message) error {
	switch receiver.Kind {
	case outlet.Email:
		letter, err := compose(receiver.Mail, batch[0])
		if err != nil {
			return err
		}
		return sendMail(ctx, receiver.Mail, letter)
	case outlet.Slack:
		return postJSON(ctx, receiver.Endpoint, "", forSlack(batch[0]))
	case outlet.Alertmanager:
		return postJSON(ctx, receiver.Endpoint, "/api/v2/alerts", forAlertmanager(batch, time.Now()))
	default:
		return postJSON(ctx, receiver.Endpoint, "", batch[0])
	}
}
