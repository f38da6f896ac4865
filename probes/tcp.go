package probes

import (
	"context"
	"fmt"
	"net"
	"regexp"
	"slices"
	"time"

	"hpcanary/config"
	"hpcanary/internal/health/baseline"
	"hpcanary/internal/lib/address"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/results"
)

const phaseGreeting = "greeting"

func readTCP(check *config.Check) Probe {
	section := check.Section
	section.Require("targets", "[licence.example.org:27000]")
	greeting := yamlfile.Value(section, "expect", parsePattern, nil)
	endpoints := distinct(yamlfile.NonEmptyList(section, "targets", address.ListParser(0)))

	var tasks []Task
	for _, endpoint := range endpoints {
		target := endpoint.String()
		run := func(ctx context.Context) Observation { return probeTCP(ctx, target, greeting) }
		tasks = append(tasks, Task{Target: target, Run: run})
	}
	probe := Probe{
		Subject:     plaintext.Plural(len(tasks), "port"),
		Tasks:       always(tasks...),
		defaults:    defaults{every: time.Minute, timeout: 10 * time.Second},
		measures:    measures{phases: []string{results.PhaseConnect}},
		targetCount: len(tasks),
		reach:       reach{peers: endpoints},
		watched:     []baseline.Measure{timeTaken(0.25)},
		isCheap:     true,
	}
	if len(tasks) == 1 {
		probe.Subject = tasks[0].Target
	}
	if greeting != nil {
		probe.measures.phases = append(probe.measures.phases, phaseGreeting)
	}
	return probe
}

// distinct joins the lists, and keeps only the first of each endpoint.
func distinct(lists [][]address.Endpoint) (endpoints []address.Endpoint) {
	seen := map[address.Endpoint]bool{}
	for _, endpoint := range slices.Concat(lists...) {
		if !seen[endpoint] {
			seen[endpoint] = true
			endpoints = append(endpoints, endpoint)
		}
	}
	return endpoints
}

func probeTCP(ctx context.Context, target string, greeting *regexp.Regexp) Observation {
	var watch units.Stopwatch
	watch.Begin(results.PhaseConnect)
	dialer := net.Dialer{KeepAlive: -1}
	conn, err := dialer.DialContext(ctx, "tcp", target)
	if err != nil {
		return observed(results.Result{Phases: watch.Stop()}, fault.Network(ctx, err, results.PhaseConnect, target))
	}
	defer conn.Close()
	if greeting == nil {
		return Observation{Result: results.Result{Phases: watch.Stop(), Finding: fault.Pass("the port is open")}}
	}
	watch.Begin(phaseGreeting)
	err = awaitGreeting(ctx, conn, target, greeting)
	return observed(results.Result{Phases: watch.Stop(), Finding: fault.Pass("the port gave its greeting")}, err)
}

func awaitGreeting(ctx context.Context, conn net.Conn, target string, greeting *regexp.Regexp) error {
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer stop()
	said := make([]byte, 0, 4096)
	for {
		n, err := conn.Read(said[len(said):cap(said)])
		said = said[:len(said)+n]
		switch {
		case n > 0 && greeting.Match(said):
			return nil
		case err == nil && len(said) < cap(said): // more may come
		case len(said) == 0:
			return fault.Network(ctx, err, phaseGreeting, target)
		default:
			message := fmt.Sprintf("%s said %s, which does not match %s", target, plaintext.Quote(string(said)), greeting)
			return fault.Fail(results.ReasonMismatch, phaseGreeting, message)
		}
	}
}
