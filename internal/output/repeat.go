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

// DossierOf adds what only the config knows. The check is nil if it has left it.
func DossierOf(books *report.History, check *probes.Check, incident health.Incident) (report.Dossier, error) {
	var groupOf func(string) string
	if check != nil && check.Cluster != nil {
		groupOf = check.Cluster.GroupOf
	}
	dossier, err := books.Dossier(incident, groupOf)
	dossier.Command = RepeatCommand(check, dossier.FailedNodes)
	return dossier, err
}

// RepeatCommand is empty for a check that is not in the config.
func RepeatCommand(check *probes.Check, failed []string) string {
	if check == nil {
		return ""
	}
	if check.Sweep == nil || len(failed) == 0 || slices.ContainsFunc(failed, func(name string) bool { return !isPlainWord(name) }) {
		return "hpcanary probe " + check.Name
	}
	return "hpcanary probe " + check.Name + " --nodes " + ShellWord(hostlist.Fold(failed))
}

func isPlainWord(text string) bool { return regexp.MustCompile(`^[\w/.][\w/.-]*$`).MatchString(text) }

// ShellWord quotes only what needs it.
func ShellWord(text string) string {
	if isPlainWord(text) {
		return text
	}
	return process.Quote(text)
}
