package trial

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"hpcanary/config"
	"hpcanary/internal/lib/version"
	"hpcanary/internal/store"
	"hpcanary/probes"
)

// Freeze writes into the record what the trial runs under: the terms, the settings of their checks, the rules and the version.
// If the record has those already, it adds a revision only if they differ. It returns what has changed, in words.
func (t *Terms) Freeze(record *store.Trial, plan *probes.Plan, now time.Time) (changes []string) {
	next := t.newRevision(plan, now)
	if len(record.Revisions) == 0 {
		record.Revisions = []store.Revision{next}
		return nil
	}
	last := record.Current()
	next.Changes = describeChanges(last, next)
	if last.Terms == next.Terms { // a signature stays, even if its file has gone
		isKnown := func(one store.TermsSignature) bool { return hasSignature(last.Signatures, one) }
		added := slices.DeleteFunc(slices.Clone(next.Signatures), isKnown)
		next.Signatures = slices.Concat(last.Signatures, added)
		if len(added) > 0 {
			next.Changes = append(next.Changes, "a signature was added to the terms")
		}
	}
	if next.Changes != nil {
		record.Revisions = append(record.Revisions, next)
	}
	return next.Changes
}

func (t *Terms) newRevision(plan *probes.Plan, now time.Time) store.Revision {
	rules := t.ApplyTo(plan.Config.Rules)
	used := t.Checks(rules)
	isUnused := func(rule config.CheckRule) bool { return !slices.Contains(used, rule.Name) }
	rules.Checks = slices.DeleteFunc(slices.Clone(rules.Checks), isUnused)
	revision := store.Revision{At: now.UTC(), Terms: t.Text, Version: version.String(), Rules: rules, Signatures: t.signatures}
	for _, name := range used {
		check := plan.Check(name)
		revision.Checks = append(revision.Checks, store.FrozenCheck{Check: name, Digest: check.Digest, Tests: check.Subject})
	}
	settings, _ := json.Marshal(rules.Sorted()) // it holds only strings and numbers
	revision.TermsDigest = digestOf([]byte(t.Text))
	revision.ConfigDigest = digestOf(fmt.Appendln(settings, revision.Checks))
	return revision
}

// digestOf is a SHA-256 in hexadecimal.
func digestOf(content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content)) }

func describeChanges(last, next store.Revision) (changes []string) {
	if last.Terms != next.Terms {
		changes = append(changes, "the terms changed")
		changes = append(changes, linesOnlyIn(last.Terms, next.Terms, "- ")...)
		changes = append(changes, linesOnlyIn(next.Terms, last.Terms, "+ ")...)
	}
	if last.Rules.Edition == next.Rules.Edition {
		changes = append(changes, changedChecks(last.Checks, next.Checks)...)
	} else { // the checks' digests of two editions cannot be compared
		changes = append(changes, "the figures follow a newer edition of the rules, and the checks' settings were frozen anew")
	}
	if last.ConfigDigest != next.ConfigDigest && changes == nil {
		changes = []string{"the config's rules or services changed"}
	}
	if last.Version != next.Version {
		changes = append(changes, "hpcanary "+last.Version+" gave way to "+next.Version)
	}
	return changes
}

// linesOnlyIn lists the lines of a text that the other lacks, each after the sign.
func linesOnlyIn(text, other, sign string) (lines []string) {
	otherLines := strings.Split(other, "\n")
	for line := range strings.SplitSeq(text, "\n") {
		trimmed := strings.TrimSpace(line)
		if trimmed != "" && !slices.Contains(otherLines, line) {
			lines = append(lines, sign+trimmed)
		}
	}
	return lines
}

func changedChecks(before, now []store.FrozenCheck) (changes []string) {
	for _, check := range now {
		at := slices.IndexFunc(before, func(old store.FrozenCheck) bool { return old.Check == check.Check })
		if at >= 0 && before[at].Digest != check.Digest {
			changes = append(changes, "the settings of "+check.Check+" changed")
		}
	}
	return changes
}
