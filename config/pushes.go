package config

import (
	"fmt"
	"regexp"
	"time"

	"hpcanary/internal/lib/address"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
)

// Pushes are the outputs that the daemon feeds at an interval. One that is not configured has a zero Every.
type Pushes struct {
	Checkmk                    Checkmk
	Graphite                   Graphite
	VictoriaMetrics, Heartbeat TimedEndpoint
}

// Checkmk is a spool file for its agent. Host, if set, is the piggyback host that gets the services.
type Checkmk struct {
	Every       time.Duration
	Spool, Host string
}

// Graphite is carbon's plain-text port.
type Graphite struct {
	Every           time.Duration
	Address, Prefix string
}

// TimedEndpoint is an endpoint with its interval.
type TimedEndpoint struct {
	Every time.Duration
	Endpoint
}

func parseEvery(text string) (time.Duration, error) {
	every, err := units.ParseDuration(text)
	if err == nil && (every < time.Second || every > 24*time.Hour) {
		err = fmt.Errorf("%q is not a time from 1s to a day", text)
	}
	return every, err
}

func (s *Outputs) readPushes(outputs *yamlfile.Section) {
	read := func(name string, usual time.Duration, keys func(section *yamlfile.Section, every time.Duration)) {
		if section := outputs.Section(name); outputs.Has(name) {
			keys(section, yamlfile.Value(section, "every", parseEvery, usual))
			section.Finish()
		}
	}
	read("checkmk", 30*time.Second, func(section *yamlfile.Section, every time.Duration) {
		s.Pushes.Checkmk = Checkmk{
			every, yamlfile.Value(section, "spool", section.LocalPath, "/var/lib/check_mk_agent/spool"),
			yamlfile.Value(section, "host", yamlfile.Matching(regexp.MustCompile(`^\w[\w.-]*$`), "a host's name as Checkmk has it"), ""),
		}
	})
	read("graphite", time.Minute, func(section *yamlfile.Section, every time.Duration) {
		section.Require("address", "graphite.example.org:2003")
		s.Pushes.Graphite = Graphite{
			every, yamlfile.Value(section, "address", func(text string) (address.Endpoint, error) { return address.Parse(text, 2003) }, address.Endpoint{}).String(),
			yamlfile.Value(section, "prefix", yamlfile.Matching(regexp.MustCompile(`^[\w-]+(\.[\w-]+)*$`), "a path such as hpc.canary"), "hpcanary"),
		}
	})
	read("victoriametrics", 30*time.Second, func(section *yamlfile.Section, every time.Duration) {
		s.Pushes.VictoriaMetrics = TimedEndpoint{every, s.readEndpoint(section)}
	})
	read("heartbeat", time.Minute, func(section *yamlfile.Section, every time.Duration) {
		s.Pushes.Heartbeat = TimedEndpoint{every, s.readEndpoint(section)}
	})
	outputs.Finish()
}
