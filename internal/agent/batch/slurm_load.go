package batch

import (
	"context"
	"regexp"
	"strings"
	"time"

	"hpcanary/internal/lib/units"
)

// sdiagGauges finds each figure as the first of its name after its heading.
var sdiagGauges = []struct {
	name    string
	pattern *regexp.Regexp
	perUnit float64
}{
	{"cycle", regexp.MustCompile(`(?s)Main schedule statistics.*?Last cycle:\s*(\d+)`), 1e6},
	{"backfill_cycle", regexp.MustCompile(`(?s)Backfilling stats.*?Last cycle:\s*(\d+)`), 1e6},
	{"backlog", regexp.MustCompile(`Jobs pending:\s*(\d+)`), 1},
	{"threads", regexp.MustCompile(`Server thread count:\s*(\d+)`), 1},
	{"agent_queue", regexp.MustCompile(`(?m)^Agent queue size:\s*(\d+)`), 1},
}

var sdiagCount = regexp.MustCompile(`(?m)^\s+(\S+?)\s*\(\s*(\d+)\) count:(\d+)`)

func (s slurm) Load(ctx context.Context) (Load, error) {
	started := time.Now()
	text, err := s.ask(ctx, sdiagCalls, "sdiag")
	if err != nil {
		return Load{}, err
	}
	load := Load{ResponseSeconds: units.Elapsed(time.Since(started))}
	for _, gauge := range sdiagGauges {
		if match := gauge.pattern.FindStringSubmatch(text); match != nil {
			load.Gauges.Set(gauge.name, float64(leadingNumber(match[1]))/gauge.perUnit)
		}
	}
	byType, rest, found := strings.Cut(text, "statistics by user")
	if !found || len(load.Gauges) == 0 {
		return Load{}, UnreadableError("sdiag", text)
	}
	for _, row := range sdiagCount.FindAllStringSubmatch(byType, -1) {
		if strings.HasPrefix(row[1], "REQUEST_") && strings.Contains(row[1], "_INFO") {
			load.Queries += leadingNumber(row[3])
		}
	}
	byUser, _, _ := strings.Cut(rest, "Pending RPC")
	for _, row := range sdiagCount.FindAllStringSubmatch(byUser, -1) {
		user := row[1]
		if user == "nobody" || user == "(null)" { // several unknown ids may share these names
			user = "uid " + row[2]
		}
		load.Callers = append(load.Callers, Caller{User: user, Calls: leadingNumber(row[3]), System: row[2] == "0" || user == "slurm"})
	}
	return load, nil
}
