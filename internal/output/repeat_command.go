package output

import (
	"regexp"
	"slices"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/report"
	"hpcanary/probes"
)

// DossierOf reads an incident's dossier, and adds what only the config knows: the nodes' groups, and the command that repeats the check.
// The check is nil if it is no longer in the config.
func DossierOf(history *report.History, check *probes.Check, incident health.Incident) (report.Dossier, error) {
	var groupOf func(node string) string
	if check != nil && check.Cluster != nil {
		groupOf = check.Cluster.GroupOf
	}
	dossier, err := history.Dossier(incident, groupOf)
	dossier.Command = RepeatCommand(check, dossier.FailedNodes)
	return dossier, err
}

// RepeatCommand is the command that runs a check again, on just the failed nodes if the check can choose its nodes.
// It is empty for a nil check.
func RepeatCommand(check *probes.Check, failedNodes []string) string {
	if check == nil {
		return ""
	}
	command := "hpcanary probe " + check.Name
	hasOddName := func(name string) bool { return !isPlainWord(name) }
	if check.Sweep == nil || len(failedNodes) == 0 || slices.ContainsFunc(failedNodes, hasOddName) {
		return command
	}
	return command + " --nodes " + QuoteForShell(hostlist.Fold(failedNodes))
}

// isPlainWord reports whether a shell leaves the text as it is, and no program takes it for a flag.
func isPlainWord(text string) bool { return regexp.MustCompile(`^[\w/.][\w/.-]*$`).MatchString(text) }

// QuoteForShell quotes the text for a shell, but only if it needs that.
func QuoteForShell(text string) string {
	if isPlainWord(text) {
		return text
	}
	return process.Quote(text)
}
