package demo

import (
	"slices"
	"time"

	"hpcanary/results"
)

const day = 24 * time.Hour

// trouble is a made-up fault. It begins at an hour of the day so many days ago, and repeats on as many of the next days.
type trouble struct {
	daysAgo, hour, repeats int
	length                 time.Duration
	finding                results.Finding
}

func (t trouble) holds(at, now time.Time) bool {
	from := now.Truncate(day).Add(time.Duration(t.hour)*time.Hour - time.Duration(t.daysAgo)*day)
	since := at.Sub(from)
	return since >= 0 && int(since/day) <= t.repeats && since%day < t.length
}

func failure(reason results.Reason, phase, message string) results.Finding {
	return results.Finding{Status: results.Fail, Reason: reason, Phase: phase, Message: "generated: " + message}
}

var (
	proberOff = trouble{daysAgo: 62, hour: 3, repeats: 1, length: day}
	zoneLost  = trouble{
		daysAgo: 75, hour: 9, length: 2 * time.Hour,
		finding: failure(results.ReasonServFail, "", "the server answered SERVFAIL"),
	}
	portalFails = trouble{
		daysAgo: 52, hour: 11, length: time.Hour,
		finding: failure(results.ReasonMismatch, "response", "the portal answered 503"),
	}
	upgrade = trouble{
		daysAgo: 41, hour: 8, length: 10 * time.Hour,
		finding: failure(results.ReasonMaintenance, results.PhaseQueue, "its nodes are reserved for maintenance"),
	}
	slowLink = trouble{
		daysAgo: 33, hour: 20, length: 4 * time.Hour,
		finding: failure(results.ReasonSlow, "", "roomB~roomD: bandwidth is below its limit"),
	}
	homeHangs = trouble{
		daysAgo: 23, hour: 14, length: 2 * time.Hour,
		finding: failure(results.ReasonTimeout, results.PhaseSession, "every login node took the key, then gave no answer for 2s"),
	}
	blocked = trouble{
		daysAgo: homeHangs.daysAgo, hour: homeHangs.hour, length: homeHangs.length,
		finding: results.Finding{Status: results.Unknown, Reason: results.ReasonBlocked, Message: "generated: login is down"},
	}
	controllerDown = trouble{
		daysAgo: 9, hour: 16, length: time.Hour,
		finding: failure(results.ReasonController, results.PhaseSubmit, "the controller did not answer"),
	}
	nightlyUnmount = trouble{
		daysAgo: 6, hour: 2, repeats: 3, length: time.Hour,
		finding: failure(results.ReasonNotMounted, "mount", "/scratch is not mounted on c[201-206]"),
	}
	oneLoginDown = trouble{
		daysAgo: 2, hour: 10, length: 3 * time.Hour,
		finding: results.Finding{
			Status:  results.Warn,
			Reason:  results.ReasonRefused,
			Phase:   results.PhaseConnect,
			Message: "generated: 2 of 3 targets pass",
		},
	}
)

// These are the usual times of phases, in seconds.
var (
	loginPhases = results.Measures{
		{Name: results.PhaseConnect, Value: 0.0003},
		{Name: results.PhaseHandshake, Value: 0.002},
		{Name: results.PhaseAuth, Value: 0.001},
		{Name: results.PhaseSession, Value: 0.006},
	}
	storagePhases = results.Measures{
		{Name: "mount", Value: 0.002},
		{Name: "create", Value: 0.0001},
		{Name: "write", Value: 0.0005},
		{Name: "fsync", Value: 0.003},
		{Name: "read", Value: 0.002},
		{Name: "compare", Value: 0.0002},
		{Name: "stat", Value: 0.0001},
		{Name: "unlink", Value: 0.001},
	}
	jobPhases = results.Measures{
		{Name: results.PhaseSubmit, Value: 0.004},
		{Name: results.PhaseQueue, Value: 0.02},
		{Name: results.PhaseRun, Value: 0.01},
	}
)

// pasts has each check's usual phases, and its troubles.
var pasts = map[string]struct {
	phases   results.Measures
	troubles []trouble
}{
	"dns":         {troubles: []trouble{zoneLost}},
	"login":       {phases: loginPhases, troubles: []trouble{homeHangs, oneLoginDown}},
	"batch":       {phases: jobPhases, troubles: []trouble{blocked, upgrade, controllerDown}},
	"scratch":     {phases: storagePhases, troubles: []trouble{blocked}},
	"scratch-job": {phases: slices.Concat(storagePhases, jobPhases), troubles: []trouble{blocked, upgrade, nightlyUnmount}},
	"fabric":      {phases: jobPhases, troubles: []trouble{blocked, upgrade, slowLink}},
	"soak":        {phases: jobPhases, troubles: []trouble{blocked, upgrade}},
	"portal":      {troubles: []trouble{portalFails}},
}
