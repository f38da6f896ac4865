package config

import (
	"fmt"
	"net/mail"
	"regexp"
	"slices"
	"strings"

	"hpcanary/internal/lib/address"
	"hpcanary/internal/lib/yamlfile"
)

// Kind is how a receiver is told.
type Kind string

// The kinds of receiver.
const (
	Email        Kind = "email"
	Webhook      Kind = "webhook"
	Slack        Kind = "slack"
	Alertmanager Kind = "alertmanager"
)

// Receiver is one destination. An entry of the config gives one for each address or URL that it
// lists, so that one which is dead holds up no other.
type Receiver struct {
	// Name is the entry's, and Place the address or host.
	Name, Place string
	Kind        Kind
	// Checks are those that are routed to it.
	Checks []string
	// OnlyDown means that it is not told of checks that are degraded.
	OnlyDown bool
	Mail
	Endpoint Endpoint
}

// String is fit for a log or a page.
func (r Receiver) String() string { return strings.TrimSuffix(r.Name+" to "+r.Place, " to ") }

// Security is how a connection to a mail server is protected.
type Security string

// StartTLS is required of the server, and not just tried.
const (
	StartTLS Security = "starttls"
	Implicit Security = "implicit"
	NoTLS    Security = "none"
)

// Mail is a way to one mailbox.
type Mail struct {
	Server   address.Endpoint
	Security Security
	From, To string
	Account
	Trust
}

func (s *Outputs) readReceivers(alerts *yamlfile.Section, checks []labelledCheck) {
	for _, name := range alerts.Keys() {
		if _, err := yamlfile.Name(name); err != nil {
			alerts.Reject(name, err.Error())
		}
		section := alerts.Section(name)
		section.Require("kind", string(Email))
		receiver := Receiver{Name: name, Kind: yamlfile.Value(section, "kind", yamlfile.OneOf(Email, Webhook, Slack, Alertmanager), ""), Checks: readRoute(section, checks)}
		const down, degraded = "down", "degraded"
		receiver.OnlyDown = yamlfile.Value(section, "severity", yamlfile.OneOf(down, degraded), degraded) == down
		switch receiver.Kind {
		case "":
			continue // there is no telling which of its keys are wrong
		case Email:
			for _, receiver.Mail = range s.readMail(section) {
				receiver.Place = receiver.To
				s.add(section, "to", receiver)
			}
		default:
			for _, receiver.Endpoint = range s.readEndpoints(section) {
				receiver.Place = receiver.Endpoint.Host()
				s.add(section, "url", receiver)
			}
		}
		section.Finish()
	}
}

func (s *Outputs) add(section *yamlfile.Section, key string, receiver Receiver) {
	if slices.ContainsFunc(s.Receivers, func(other Receiver) bool { return other.String() == receiver.String() }) {
		section.Reject(key, receiver.Place+" is there twice; remove one, or give it a receiver of its own")
	}
	s.Receivers = append(s.Receivers, receiver)
}

func parseMailbox(text string) (*mail.Address, error) {
	mailbox, err := mail.ParseAddress(text)
	if err != nil {
		return nil, fmt.Errorf("%q is not one mail address; write it as in ops@example.org, and several as a list", text)
	}
	return mailbox, nil
}

func (s *Outputs) readMail(section *yamlfile.Section) (ways []Mail) {
	section.Require("server", "smtp.example.org:587")
	section.Require("from", "hpcanary@example.org")
	section.Require("to", "[ops@example.org]")
	way := Mail{Security: yamlfile.Value(section, "tls", yamlfile.OneOf(StartTLS, Implicit, NoTLS), ""), Account: s.readAccount(section), Trust: s.readTrust(section)}
	const implicitPort = 465
	port := map[Security]int{"": 587, StartTLS: 587, Implicit: implicitPort, NoTLS: 25}[way.Security]
	way.Server = yamlfile.Value(section, "server", func(text string) (address.Endpoint, error) { return address.Parse(text, port) }, address.Endpoint{})
	if way.Security == "" {
		way.Security = StartTLS
		if way.Server.Port == implicitPort {
			way.Security = Implicit
		}
	}
	if way.Security == NoTLS && way.User != "" {
		section.Reject("tls", "the password would travel in the clear; remove tls, or user and the password")
	}
	way.From = yamlfile.Value(section, "from", parseMailbox, &mail.Address{}).String()
	for _, mailbox := range yamlfile.NonEmptyList(section, "to", parseMailbox) {
		way.To = mailbox.Address
		ways = append(ways, way)
	}
	return ways
}

// readRoute gives the checks that are named or that have all of the labels, or every check if it says neither.
func readRoute(section *yamlfile.Section, checks []labelledCheck) (routed []string) {
	named := yamlfile.NonEmptyList(section, "checks", parseCheck(checks))
	labels := readLabels(section)
	isLabelled := false
	for _, check := range checks {
		hasAll := len(labels) > 0 && !slices.ContainsFunc(labels, func(label Label) bool { return !slices.Contains(check.Labels, label) })
		isLabelled = isLabelled || hasAll
		if hasAll || slices.Contains(named, check.Name) || len(named)+len(labels) == 0 {
			routed = append(routed, check.Name)
		}
	}
	if len(labels) > 0 && !isLabelled {
		section.Reject("labels", "no check has all of these, so nothing would be sent; add them to a check's labels")
	}
	return routed
}

// ownLabels are those that alerts and metrics have already.
var ownLabels = []string{"alertname", "check", "cluster", "incident", "instance", "job", "kind", "vantage"}

// readLabels takes the section's labels.
func readLabels(parent *yamlfile.Section) (labels []Label) {
	section := parent.Section("labels")
	for _, name := range section.Keys() {
		if !regexp.MustCompile(`^[a-z][a-z0-9_]*$`).MatchString(name) {
			section.Reject(name, "a label's name has only small letters, digits and '_', as in team")
		} else if slices.Contains(ownLabels, name) {
			section.Reject(name, "hpcanary sets this label itself; choose another name")
		}
		labels = append(labels, Label{name, yamlfile.Value(section, name, yamlfile.Name, "")})
	}
	return labels
}
