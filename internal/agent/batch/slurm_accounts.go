package batch

import (
	"context"
	"slices"
	"strings"
)

// slurmEntitlement asks slurmdbd for the user's accounts. It finds none at the many small sites that do not run one.
func slurmEntitlement(ctx context.Context, host Host) Entitlement {
	args := []string{
		"--noheader", "--parsable2",
		"show", "user", "name=" + host.User, "withassoc", "format=User,DefaultAccount,Account",
	}
	listing, _ := client{Host: host}.query(ctx, 0, "sacctmgr", args...)
	var accounts []string
	for row := range strings.Lines(listing) {
		fields := strings.Split(strings.TrimSpace(row), "|")
		if len(fields) != 3 || fields[0] != host.User {
			continue // a wrapper's banner
		}
		for _, account := range fields[1:] {
			if plainName.MatchString(account) && !slices.Contains(accounts, account) {
				accounts = append(accounts, account)
			}
		}
	}
	return Entitlement{Accounts: accounts}
}
