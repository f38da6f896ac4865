package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"hpcanary/config"
	"hpcanary/results"
)

// Trial is all that was frozen of an acceptance trial. Its verdict is always computed from the results.
type Trial struct {
	Name    string    `json:"name"`
	Vantage string    `json:"vantage"`
	Created time.Time `json:"created"`
	// Ended is when its evidence was closed.
	Ended time.Time `json:"ended,omitzero"`
	// Gaps are the times in which no process was running it.
	Gaps []results.Period `json:"gaps,omitempty"`
	// Nodes is a host list of the nodes that the batch system had when the trial began. It is set only if the terms need it.
	Nodes string `json:"nodes,omitempty"`
	// QueueSizes gives, for each check whose widths are shares, the nodes that its queue had when the trial began.
	QueueSizes map[string]int `json:"queue_sizes,omitempty"`
	Revisions  []Revision     `json:"revisions"`
}

// Current is the revision that counts.
func (t Trial) Current() Revision { return t.Revisions[len(t.Revisions)-1] }

// Revision is what a trial ran under from a certain moment.
type Revision struct {
	At           time.Time        `json:"at"`
	Terms        string           `json:"terms"`
	TermsDigest  string           `json:"terms_sha256"`
	ConfigDigest string           `json:"config_sha256"`
	Version      string           `json:"version"`
	Rules        config.Rules     `json:"rules"`
	Checks       []FrozenCheck    `json:"checks"`
	Signatures   []TermsSignature `json:"signatures,omitempty"`
	// Changes says how it differs from the one before.
	Changes []string `json:"changes,omitempty"`
}

// TermsSignature is a signature of the terms, in its armour.
type TermsSignature struct {
	Signature string `json:"signature"`
	// File is what was signed, if that differs from the terms in its encoding or its line ends.
	File []byte `json:"file,omitempty"`
}

// FrozenCheck identifies a check's settings by their digest. It does not hold them, since they may have secrets.
type FrozenCheck struct {
	Check  string `json:"check"`
	Digest string `json:"digest"`
	Tests  string `json:"tests"`
}

// KeepTrial replaces the record of that name.
func (s *Store) KeepTrial(trial Trial) error {
	text, err := json.Marshal(trial)
	if err == nil {
		err = s.exec(`INSERT INTO trials VALUES (?, ?) ON CONFLICT DO UPDATE SET record = excluded.record`, trial.Name, string(text))
	}
	if err != nil {
		return fmt.Errorf("cannot keep the trial in %s: %w", s.dir, err)
	}
	return nil
}

// Trials lists all trials, oldest first.
func (s *Store) Trials() ([]Trial, error) {
	texts, err := readTexts(s.db.Query(`SELECT record FROM trials ORDER BY rowid`))
	trials := make([]Trial, len(texts))
	for i, text := range texts {
		err = errors.Join(err, json.Unmarshal([]byte(text), &trials[i]))
	}
	return trials, err
}

// restsOn reports whether the trial's verdict needs the raw results of a check on that day.
// That includes the day before the trial, whose last results may hold on into it.
func (t Trial) restsOn(check string, on day) bool {
	isBefore := on < dayOf(t.Created)-1
	isAfter := !t.Ended.IsZero() && on > dayOf(t.Ended)
	if isBefore || isAfter {
		return false
	}
	isThatCheck := func(frozen FrozenCheck) bool { return frozen.Check == check }
	return slices.ContainsFunc(t.Revisions, func(revision Revision) bool { return slices.ContainsFunc(revision.Checks, isThatCheck) })
}
