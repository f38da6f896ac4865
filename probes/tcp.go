package probes

import (
	"context"
	"fmt"
	"net"
	"regexp"
	"slices"
	"time"

	"hpcanary/config"
	"hpcanary/internal/lib/address"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/results"
)

func readTCP(check *config.Check) probe {
	check.Section.Require("targets", "[licence.example.org:27000]")
	greeting := yamlfile.Value(check.Section, "expect", parsePattern, nil)
	tcp := probe{cheap: true, every: time.Minute, timeout: 10 * time.Second, phases: []string{"connect"}}
	if greeting != nil {
		tcp.phases = append(tcp.phases, "greeting")
	}
	var tasks []Task
	seen := map[address.Endpoint]bool{}
	for _, endpoint := range slices.Concat(yamlfile.NonEmptyList(check.Section, "targets", address.ListParser(0))...) {
		if !seen[endpoint] {
			seen[endpoint] = true
			tcp.reach.peers = append(tcp.reach.peers, endpoint)
			target := endpoint.String()
			tasks = append(tasks, Task{Target: target, Run: func(ctx context.Context) Observation { return probeTCP(ctx, target, greeting) }})
		}
	}
	tcp.subject = plaintext.Plural(len(tasks), "port")
	if len(tasks) == 1 {
		tcp.subject = tasks[0].Target
	}
	tcp.tasks, tcp.targets = always(tasks...), len(tasks)
	return tcp
}

func parsePattern(text string) (*regexp.Regexp, error) {
	pattern, err := regexp.Compile(text)
	if err != nil {
		return nil, fmt.Errorf("%w; put a backslash before each of ()[]*+? that is meant as itself", err)
	}
	if pattern.MatchString("") && pattern.MatchString("\x00") {
		return nil, fmt.Errorf("%q matches anything, so it could never fail; make it stricter", text)
	}
	return pattern, nil
}

func probeTCP(ctx context.Context, target string, greeting *regexp.Regexp) Observation {
	var watch units.Stopwatch
	watch.Begin("connect")
	conn, err := (&net.Dialer{KeepAlive: -1}).DialContext(ctx, "tcp", target)
	if err != nil {
		return observed(results.Result{Phases: watch.Stop()}, fault.Network(ctx, err, "connect", target))
	}
	defer conn.Close()
	if greeting == nil {
		return Observation{Result: results.Result{Phases: watch.Stop(), Finding: fault.Pass("the port is open")}}
	}
	watch.Begin("greeting")
	err = awaitGreeting(ctx, conn, target, greeting)
	return observed(results.Result{Phases: watch.Stop(), Finding: fault.Pass("the port gave its greeting")}, err)
}

func awaitGreeting(ctx context.Context, conn net.Conn, target string, greeting *regexp.Regexp) error {
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	said := make([]byte, 0, 4096)
	for {
		n, err := conn.Read(said[len(said):cap(said)])
		said = said[:len(said)+n]
		switch {
		case n > 0 && greeting.Match(said):
			return nil
		case err == nil && len(said) < cap(said):
		case len(said) == 0:
			return fault.Network(ctx, err, "greeting", target)
		default:
			return fault.Fail(results.ReasonMismatch, "greeting", fmt.Sprintf("%s said %s, which does not match %s", target, plaintext.Quote(string(said)), greeting))
		}
	}
}
