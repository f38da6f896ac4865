package probes

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"hpcanary/config"
	"hpcanary/internal/agent/journey"
	"hpcanary/internal/lib/httpclient"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/store"
	"hpcanary/results"
)

// refusalMemo is a server's last refusal of a password.
type refusalMemo struct {
	results.Finding
	At time.Time `json:"at"`
	// Stamp changes with the check and its secrets' files, which is a reason to try again.
	Stamp string `json:"stamp"`
}

// sparingPasswords makes the schedule pause after a refusal, since a password that is wrong again and again locks its account.
// A bearer token has no account to lock.
func sparingPasswords(check *config.Check, find TaskFinder, requests ...httpclient.Request) TaskFinder {
	hasPassword := func(request httpclient.Request) bool { return len(request.Passwords()) > 0 }
	if !slices.ContainsFunc(requests, hasPassword) {
		return find
	}
	return func(ctx context.Context, round Round) ([]Task, error) {
		tasks, err := find(ctx, round)
		tasks = slices.Clone(tasks)
		stamp := stampOf(check, requests)
		for i, task := range tasks {
			key := "refused/" + check.Name + "/" + task.Target
			tasks[i].Run = func(ctx context.Context) Observation { return runUnlessRefused(ctx, round, task, key, stamp) }
		}
		return tasks, err
	}
}

func stampOf(check *config.Check, requests []httpclient.Request) string {
	stamp := check.Section.Digest()
	for _, request := range requests {
		for _, secret := range request.Secrets() {
			if info, err := os.Stat(secret.File); err == nil && request.Renewal == nil {
				stamp += fmt.Sprint(" ", info.ModTime().UnixNano())
			}
		}
	}
	return stamp
}

func runUnlessRefused(ctx context.Context, round Round, task Task, key, stamp string) Observation {
	last, _ := store.LoadMemo[refusalMemo](round.Memory, key) // without it, the server is tried
	age := time.Since(last.At)
	if round.Origin == results.Scheduled && last.Stamp == stamp && age >= 0 && age < config.DefaultBackoff {
		const format = " (%s ago; backing off for %s more)"
		last.Message += fmt.Sprintf(format, units.FormatWholeSeconds(age), units.FormatWholeSeconds(config.DefaultBackoff-age))
		return Observation{Result: results.Result{Finding: last.Finding}, RetryAt: last.At.Add(config.DefaultBackoff), Held: true}
	}
	seen := task.Run(ctx)
	_, wasRefusedLater := seen.Result.Notes.Get(journey.NoteRefused)
	switch {
	case seen.Result.Status == results.Fail && (seen.Result.Reason == results.ReasonAuth || wasRefusedLater):
		store.SaveMemo(round.Memory, key, refusalMemo{Finding: seen.Result.Finding, At: time.Now(), Stamp: stamp})
	case last.Stamp != "":
		round.Memory.Remember(key, nil)
	}
	return seen
}
