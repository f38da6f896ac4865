package batch

import (
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Entitlement is what a site expects a job of this account to name.
type Entitlement struct {
	// Accounts are those that the user may charge, the default one first.
	Accounts []string `json:"accounts,omitempty"`
	// Parallel is a parallel environment that gives a job SlotsPerNode on each of its nodes.
	Parallel     string `json:"parallel_environment,omitempty"`
	SlotsPerNode int    `json:"slots_per_node,omitempty"`
}

// MostEntitlementCalls bounds the calls to the controller that finding an Entitlement makes.
const MostEntitlementCalls = 9

var plainName = regexp.MustCompile(`^\w[\w.@+-]{0,63}$`)

// slurmEntitlement asks slurmdbd, which many small sites do not run.
func slurmEntitlement(ctx context.Context, host Host) (found Entitlement) {
	listing, _ := client{Host: host}.ask(ctx, 0, "sacctmgr", "--noheader", "--parsable2", "show", "user", "name="+host.User, "withassoc", "format=User,DefaultAccount,Account")
	for row := range strings.Lines(listing) {
		fields := strings.Split(strings.TrimSpace(row), "|")
		if len(fields) != 3 || fields[0] != host.User {
			continue // a wrapper's banner
		}
		for _, account := range fields[1:] {
			if plainName.MatchString(account) && !slices.Contains(found.Accounts, account) {
				found.Accounts = append(found.Accounts, account)
			}
		}
	}
	return found
}

var (
	fixedAllocation = regexp.MustCompile(`(?m)^allocation_rule\s+([1-9]\d{0,2})\s*$`)
	controlsSlaves  = regexp.MustCompile(`(?mi)^control_slaves\s+TRUE\s*$`)
)

// gridEngineEntitlement picks the parallel environment that takes the fewest slots on each node.
func gridEngineEntitlement(ctx context.Context, host Host) (found Entitlement) {
	const mostAsked = MostEntitlementCalls - 1
	qconf := client{Host: host}
	listing, _ := qconf.ask(ctx, 1, "qconf", "-spl") // it fails where there is none, and on a host that is no admin host
	names := slices.DeleteFunc(strings.Split(listing, "\n"), func(name string) bool { return !plainName.MatchString(name) })
	for _, name := range names[:min(len(names), mostAsked)] {
		settings, _ := qconf.ask(ctx, 1, "qconf", "-sp", name)
		if rule := fixedAllocation.FindStringSubmatch(settings); rule != nil && controlsSlaves.MatchString(settings) {
			if slots, _ := strconv.Atoi(rule[1]); found.Parallel == "" || slots < found.SlotsPerNode {
				found.Parallel = name
				found.SlotsPerNode = slots
			}
		}
		if found.SlotsPerNode == 1 {
			break
		}
	}
	return found
}
