package batch

import (
	"context"
	"regexp"
	"strings"
	"time"

	"hpcanary/internal/lib/units"
)

// sdiagGauges say how to read each gauge. Where sdiag prints a name twice, the pattern starts at the right heading.
var sdiagGauges = []struct {
	name    string
	pattern *regexp.Regexp
	// perUnit is how many of sdiag's units make one of the gauge's.
	perUnit float64
}{
	{name: "cycle", pattern: regexp.MustCompile(`(?s)Main schedule statistics.*?Last cycle:\s*(\d+)`), perUnit: 1e6},
	{name: "backfill_cycle", pattern: regexp.MustCompile(`(?s)Backfilling stats.*?Last cycle:\s*(\d+)`), perUnit: 1e6},
	{name: "backlog", pattern: regexp.MustCompile(`Jobs pending:\s*(\d+)`), perUnit: 1},
	{name: "threads", pattern: regexp.MustCompile(`Server thread count:\s*(\d+)`), perUnit: 1},
	{name: "agent_queue", pattern: regexp.MustCompile(`(?m)^Agent queue size:\s*(\d+)`), perUnit: 1},
}

// sdiagCount matches "NAME (NUMBER) count:CALLS", which is about a type of call or about a user.
var sdiagCount = regexp.MustCompile(`(?m)^\s+(\S+?)\s*\(\s*(\d+)\) count:(\d+)`)

func (s slurm) Load(ctx context.Context) (Load, error) {
	started := time.Now()
	text, err := s.query(ctx, sdiagCalls, "sdiag")
	if err != nil {
		return Load{}, err
	}
	load := Load{ResponseSeconds: units.Elapsed(time.Since(started))}
	for _, gauge := range sdiagGauges {
		if match := gauge.pattern.FindStringSubmatch(text); match != nil {
			figure := float64(leadingNumber(match[1]))
			load.Gauges.Set(gauge.name, figure/gauge.perUnit)
		}
	}
	byType, rest, found := strings.Cut(text, "statistics by user")
	if !found || len(load.Gauges) == 0 {
		return Load{}, UnreadableError("sdiag", text)
	}
	byUser, _, _ := strings.Cut(rest, "Pending RPC")
	load.Queries = countSdiagQueries(byType)
	load.Callers = readSdiagCallers(byUser)
	return load, nil
}

func countSdiagQueries(byType string) int {
	queries := 0
	for _, match := range sdiagCount.FindAllStringSubmatch(byType, -1) {
		callType := match[1]
		if strings.HasPrefix(callType, "REQUEST_") && strings.Contains(callType, "_INFO") {
			queries += leadingNumber(match[3])
		}
	}
	return queries
}

func readSdiagCallers(byUser string) []Caller {
	var callers []Caller
	for _, match := range sdiagCount.FindAllStringSubmatch(byUser, -1) {
		user := match[1]
		uid := match[2]
		if user == "nobody" || user == "(null)" { // several unknown ids may share these names
			user = "uid " + uid
		}
		isSystem := uid == "0" || user == "slurm"
		callers = append(callers, Caller{User: user, Calls: leadingNumber(match[3]), System: isSystem})
	}
	return callers
}
