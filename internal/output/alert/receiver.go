package alert

import (
	"context"
	"time"

	"hpcanary/config"
	"hpcanary/internal/lib/yamlfile"
)

// receiverKinds lists every kind of receiver. A new kind is a file like slack.go, and a line here.
var receiverKinds = []receiverKind{
	emailKind,
	webhookKind,
	slackKind,
	alertmanagerKind,
}

// receiver sends to one mailbox or URL. Each call is one attempt, which must end with ctx and within a time limit of its own:
// the caller does the queueing and the retries. An error is shown to operators, so it must hold no secret.
type receiver interface {
	// Place is the address or host by which it is shown. It must hold no secret, and may be empty.
	// It is part of the key under which its alerts are stored, so open alerts are sent again if it changes.
	Place() string
	// send delivers the batch, which is exactly one message unless the kind sets resendEvery.
	// If the error matches deliver.ErrContent, the batch is tried again without what the cluster said.
	send(ctx context.Context, batch []message) error
	// rehearse goes as far as it can without telling anybody anything. It says what that proves, for doctor to show.
	rehearse(ctx context.Context) (proves string, err error)
}

// receiverKind is one value of a receiver's key kind: how its other keys are read, and how it differs from the rest.
type receiverKind struct {
	name string
	// placeKey is the config key that lists its addresses. One that is listed twice is reported there.
	placeKey string
	// read takes the kind's own keys, and returns a receiver for each address. It must contact nothing and open no secret.
	// The keys kind, checks, labels and severity have been read, and any key that it leaves is reported as unknown.
	read func(section *yamlfile.Section, secrets *config.Secrets) []receiver

	// resendEvery, if set, is how often all open alerts are sent again, in one batch.
	resendEvery time.Duration
	// resendEndsFor is how long the last message of an alert stays in that batch.
	resendEndsFor time.Duration
	// groupsAlerts means that it routes and groups alerts by their labels, and so gets one for each incident even in a storm.
	groupsAlerts bool
	// areOne, if set, reports whether it takes two alerts for one, so that the end of either would end both.
	areOne func(a, b message) bool
	// withdrawsInMaintenance means that an open alert is withdrawn when maintenance comes to cover all of its checks.
	withdrawsInMaintenance bool
}

// The kinds are handed to config at the start, so that every command which loads a config reports the mistakes in its receivers.
func init() {
	for _, kind := range receiverKinds {
		config.RegisterReceiverKind(config.ReceiverKind{Name: kind.name, PlaceKey: kind.placeKey, Read: kind.readDestinations})
	}
}

// readDestinations is read, with the result in the form that config holds.
func (k receiverKind) readDestinations(section *yamlfile.Section, secrets *config.Secrets) []config.Destination {
	var destinations []config.Destination
	for _, to := range k.read(section, secrets) {
		destinations = append(destinations, to)
	}
	return destinations
}

// receiverOf returns the receiver that readDestinations made.
func receiverOf(settings config.Receiver) receiver {
	return settings.Destination.(receiver)
}

// kindOf returns the zero kind for settings that name none.
func kindOf(settings config.Receiver) receiverKind {
	for _, kind := range receiverKinds {
		if kind.name == settings.Kind {
			return kind
		}
	}
	return receiverKind{}
}

// Test makes one attempt to send a message which says that it is a test.
func Test(ctx context.Context, settings *config.Config, to config.Receiver) error {
	batch := []message{testMessage(settings, to)}
	return receiverOf(to).send(ctx, batch)
}

// Rehearse tries the receiver as far as it can without telling anybody anything, and says what that proves.
func Rehearse(ctx context.Context, to config.Receiver) (proves string, err error) {
	return receiverOf(to).rehearse(ctx)
}
