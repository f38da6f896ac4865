package batch

import (
	"context"
	"regexp"
	"strings"
)

// Slurm uses the same words whether other jobs fill a group's limit, or the limit is 0, which is how sites close an account.
// Only the first is busy, so the limits themselves are read.

// slurmGroupLimit matches the name of such a limit: who holds it, and what it counts.
var slurmGroupLimit = regexp.MustCompile(`\b(QOS|Assoc)Grp(Jobs|SubmitJobs|Cpu|Node|Mem|GRES|Billing)(?:Limit)?\b`)

// groupLimitValues match, for each thing counted, a limit and its use as scontrol shows them. One that is not set reads N.
var groupLimitValues = map[string]*regexp.Regexp{
	"Jobs":       regexp.MustCompile(` GrpJobs=(\d+)\((\d+)\)`),
	"SubmitJobs": regexp.MustCompile(` GrpSubmitJobs=(\d+)\((\d+)\)`),
	"Cpu":        groupTRES("cpu"),
	"Node":       groupTRES("node"),
	"Mem":        groupTRES("mem"),
	"GRES":       groupTRES(`gres/[^=\s]+`),
	"Billing":    groupTRES("billing"),
}

func groupTRES(name string) *regexp.Regexp {
	return regexp.MustCompile(` GrpTRES=(?:\S*,)?` + name + `=(\d+)\((\d+)\)`)
}

// isClosedByGroupLimit reports whether the text names a group's limit that is 0, while no other of its kind is in use.
// An empty account stands for the user's default one.
func (s slurm) isClosedByGroupLimit(ctx context.Context, text, account string) bool {
	named := slurmGroupLimit.FindStringSubmatch(text)
	if named == nil {
		return false
	}
	args := []string{"--oneliner", "show", "assoc_mgr", "flags=qos"}
	if named[1] == "Assoc" {
		if account == "" {
			account = s.defaultAccount(ctx)
		}
		if !plainName.MatchString(account) {
			return false
		}
		args = []string{"--oneliner", "show", "assoc_mgr", "flags=assoc", "users=" + s.User, "accounts=" + account}
	}
	listing, _ := s.query(ctx, scontrolCalls, "scontrol", args...) // without it, no limit is known to be 0
	hasZero := false
	for _, match := range groupLimitValues[named[2]].FindAllStringSubmatch(listing, -1) {
		limit, used := match[1], match[2]
		if limit != "0" && used != "0" {
			return false
		}
		hasZero = hasZero || limit == "0"
	}
	return hasZero
}

func (s slurm) defaultAccount(ctx context.Context) string {
	accounts := slurmEntitlement(ctx, s.thisHost).Accounts
	if len(accounts) == 0 {
		return ""
	}
	return accounts[0]
}

// mayClear reports whether a refusal names a limit that other jobs are filling.
func (s slurm) mayClear(ctx context.Context, said string, args []string) bool {
	if !slurmOwnSubmitLimit.MatchString(said) {
		return slurmSharedSubmitLimit.MatchString(said) && !s.isClosedByGroupLimit(ctx, said, accountIn(args))
	}
	listing, _ := s.squeue(ctx, "--Format="+squeueFormat) // without it, no other job is known
	return hasJobIn(listing.Stdout, func(state JobState) bool { return !state.Ended() })
}

// accountIn is empty if sbatch's arguments name no account.
func accountIn(args []string) (account string) {
	options, _ := splitSbatchArgs(args) // they were checked when the config was read
	for _, option := range options {
		if option.is("-A", "--account") {
			account = strings.ToLower(option.value)
		}
	}
	return account
}
