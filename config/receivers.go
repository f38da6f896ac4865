package config

import (
	"slices"

	"hpcanary/internal/lib/yamlfile"
)

// Receiver is one place that alerts are sent to. An entry under alerts gives one Receiver for
// each address or URL that it lists, so that a dead one holds up no other.
type Receiver struct {
	// Name is the key of its entry.
	Name string
	// Place is its mail address or host. It is empty where that is a secret.
	Place string
	// Kind is the name of a ReceiverKind.
	Kind string
	// Checks are the checks that are routed to it.
	Checks []string
	// OnlyDown means that it is not told of checks that are degraded.
	OnlyDown bool
	// Destination is what its kind made of the kind's own keys.
	Destination Destination
}

// String holds no secret, so it is fit for a log or a page. It is also part of the key under which the receiver's alerts are stored.
func (r Receiver) String() string {
	if r.Place == "" {
		return r.Name
	}
	return r.Name + " to " + r.Place
}

// Destination is the part of a Receiver that belongs to its kind. Package alert knows how to send to it.
type Destination interface {
	// Place tells it from the other destinations of its entry, and must hold no secret.
	Place() string
}

// ReceiverKind says how the keys of one kind of receiver are read.
type ReceiverKind struct {
	// Name is the value of the key kind.
	Name string
	// PlaceKey is the key that lists the destinations. One that is listed twice is reported there.
	PlaceKey string
	// Read takes the kind's own keys from the section. Any key that it leaves is reported as unknown.
	Read func(section *yamlfile.Section, secrets *Secrets) []Destination
}

var receiverKinds []ReceiverKind

// RegisterReceiverKind makes Load accept the kind. Package alert calls it from init, because config lies below alert and cannot
// import it. A test that loads a config with alerts must therefore import alert, if only as _.
func RegisterReceiverKind(kind ReceiverKind) {
	receiverKinds = append(receiverKinds, kind)
}

// readReceiverKind returns false if the kind is missing or unknown.
func readReceiverKind(section *yamlfile.Section) (ReceiverKind, bool) {
	var names []string
	for _, kind := range receiverKinds {
		names = append(names, kind.Name)
	}
	section.Require("kind", "email")
	name := yamlfile.Value(section, "kind", yamlfile.OneOf(names...), "")
	at := slices.Index(names, name)
	if at < 0 {
		return ReceiverKind{}, false
	}
	return receiverKinds[at], true
}

// readReceivers reads one entry under alerts: first the keys that all kinds share, and then those of its kind.
func (o *Outputs) readReceivers(name string, section *yamlfile.Section, checks []*Check) {
	const down, degraded = "down", "degraded"
	kind, isKnown := readReceiverKind(section)
	routed := readRoute(section, checks)
	severity := yamlfile.Value(section, "severity", yamlfile.OneOf(down, degraded), degraded)
	if !isKnown {
		return // without its kind, there is no telling which of its other keys are wrong
	}
	for _, destination := range kind.Read(section, &o.secrets) {
		receiver := Receiver{
			Name:        name,
			Place:       destination.Place(),
			Kind:        kind.Name,
			Checks:      routed,
			OnlyDown:    severity == down,
			Destination: destination,
		}
		isSame := func(other Receiver) bool { return other.String() == receiver.String() }
		if slices.ContainsFunc(o.Receivers, isSame) {
			section.Reject(kind.PlaceKey, receiver.Place+" is there twice; remove one, or give it a receiver of its own")
		}
		o.Receivers = append(o.Receivers, receiver)
	}
	section.Finish()
}

// readRoute returns the checks that the section names, and those that have all of its labels.
// A section with neither names nor labels gets every check.
func readRoute(section *yamlfile.Section, checks []*Check) (routed []string) {
	named := yamlfile.NonEmptyList(section, "checks", checkNameParser(checks))
	labels := readLabels(section)
	if len(named) == 0 && len(labels) == 0 {
		return namesOf(checks)
	}
	matchesLabels := func(check *Check) bool { return len(labels) > 0 && check.hasLabels(labels) }
	if len(labels) > 0 && !slices.ContainsFunc(checks, matchesLabels) {
		section.Reject("labels", "no check has all of these, so nothing would be sent; add them to a check's labels")
	}
	for _, check := range checks {
		if matchesLabels(check) || slices.Contains(named, check.Name) {
			routed = append(routed, check.Name)
		}
	}
	return routed
}
