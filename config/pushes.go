package config

import (
	"fmt"
	"regexp"
	"time"

	"hpcanary/internal/lib/address"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
)

// Pushes are the outputs that the daemon sends to at an interval. One that is not configured has a zero Every.
type Pushes struct {
	Checkmk         Checkmk
	Graphite        Graphite
	VictoriaMetrics TimedEndpoint
	Heartbeat       TimedEndpoint
}

// Checkmk says where to write a spool file for Checkmk's agent.
type Checkmk struct {
	Every time.Duration
	// Spool is the agent's spool folder.
	Spool string
	// Host, if set, is the piggyback host that gets the services.
	Host string
}

// Graphite says where to send Graphite's lines.
type Graphite struct {
	Every time.Duration
	// Address is carbon's plain-text port, as HOST:PORT.
	Address string
	// Prefix begins the path of every series.
	Prefix string
}

// TimedEndpoint is an endpoint with the interval at which it is sent to.
type TimedEndpoint struct {
	Every time.Duration
	Endpoint
}

func readPushes(outputs *yamlfile.Section, secrets *Secrets) Pushes {
	var pushes Pushes
	ifSet(outputs, "checkmk", func(section *yamlfile.Section) {
		pushes.Checkmk = readCheckmk(section)
	})
	ifSet(outputs, "graphite", func(section *yamlfile.Section) {
		pushes.Graphite = readGraphite(section)
	})
	ifSet(outputs, "victoriametrics", func(section *yamlfile.Section) {
		pushes.VictoriaMetrics = readTimedEndpoint(section, 30*time.Second, secrets)
	})
	ifSet(outputs, "heartbeat", func(section *yamlfile.Section) {
		pushes.Heartbeat = readTimedEndpoint(section, time.Minute, secrets)
	})
	outputs.Finish()
	return pushes
}

func readCheckmk(section *yamlfile.Section) Checkmk {
	parseHost := yamlfile.Matching(regexp.MustCompile(`^\w[\w.-]*$`), "a host's name as Checkmk has it")
	checkmk := Checkmk{
		Every: yamlfile.Value(section, "every", parsePushInterval, 30*time.Second),
		Spool: yamlfile.Value(section, "spool", section.LocalPath, "/var/lib/check_mk_agent/spool"),
		Host:  yamlfile.Value(section, "host", parseHost, ""),
	}
	section.Finish()
	return checkmk
}

func readGraphite(section *yamlfile.Section) Graphite {
	const carbonPort = 2003
	parseAddress := func(text string) (address.Endpoint, error) { return address.Parse(text, carbonPort) }
	parsePrefix := yamlfile.Matching(regexp.MustCompile(`^[\w-]+(\.[\w-]+)*$`), "a path such as hpc.canary")
	var graphite Graphite
	graphite.Every = yamlfile.Value(section, "every", parsePushInterval, time.Minute)
	section.Require("address", "graphite.example.org:2003")
	graphite.Address = yamlfile.Value(section, "address", parseAddress, address.Endpoint{}).String()
	graphite.Prefix = yamlfile.Value(section, "prefix", parsePrefix, "hpcanary")
	section.Finish()
	return graphite
}

func readTimedEndpoint(section *yamlfile.Section, defaultEvery time.Duration, secrets *Secrets) TimedEndpoint {
	timed := TimedEndpoint{
		Every:    yamlfile.Value(section, "every", parsePushInterval, defaultEvery),
		Endpoint: secrets.readEndpoint(section),
	}
	section.Finish()
	return timed
}

func parsePushInterval(text string) (time.Duration, error) {
	every, err := units.ParseDuration(text)
	if err != nil {
		return 0, err
	}
	if every < time.Second || every > 24*time.Hour {
		return 0, fmt.Errorf("%q is not a time from 1s to a day", text)
	}
	return every, nil
}
