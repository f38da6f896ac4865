package batch

import (
	"context"
	"regexp"
	"slices"
	"strings"
)

var (
	fixedAllocation = regexp.MustCompile(`(?m)^allocation_rule\s+([1-9]\d{0,2})\s*$`)
	controlsSlaves  = regexp.MustCompile(`(?mi)^control_slaves\s+TRUE\s*$`)
)

// gridEngineEntitlement picks the parallel environment that takes the fewest slots on each node.
func gridEngineEntitlement(ctx context.Context, host Host) Entitlement {
	const mostAsked = MostEntitlementCalls - 1
	qconf := client{Host: host}
	listing, _ := qconf.query(ctx, 1, "qconf", "-spl") // it fails where there is none, and on a host that is no admin host
	names := strings.Split(listing, "\n")
	names = slices.DeleteFunc(names, func(name string) bool { return !plainName.MatchString(name) })
	names = names[:min(len(names), mostAsked)]

	var best Entitlement
	for _, name := range names {
		settings, _ := qconf.query(ctx, 1, "qconf", "-sp", name)
		slots, usable := slotsPerNode(settings)
		if usable && (best.Parallel == "" || slots < best.SlotsPerNode) {
			best = Entitlement{Parallel: name, SlotsPerNode: slots}
		}
		if best.SlotsPerNode == 1 {
			break
		}
	}
	return best
}

// slotsPerNode reads a parallel environment's settings. A canary can use one that takes
// a fixed number of slots on each node, and lets qrsh start processes there.
func slotsPerNode(settings string) (slots int, usable bool) {
	rule := fixedAllocation.FindStringSubmatch(settings)
	if rule == nil || !controlsSlaves.MatchString(settings) {
		return 0, false
	}
	return leadingNumber(rule[1]), true
}
