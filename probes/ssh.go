package probes

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/internal/health/baseline"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/remote"
	"hpcanary/results"
)

// vitalValues are what a login node reports if the check asks for its vitals.
var vitalValues = []value{
	{"load", units.Count},
	{"free_memory", units.Bytes},
	{"free_memory" + shareSuffix, units.Ratio},
	{results.ValueClockOffset, units.Seconds},
}

func readSSH(check *config.Check) Probe {
	section := check.Section
	proof := yamlfile.Value(section, "proof", yamlfile.OneOf(remote.ProofToken, remote.ProofExit), remote.ProofToken)
	vitals := yamlfile.Value(section, "vitals", yamlfile.Bool, false)
	if vitals && proof == remote.ProofExit {
		section.Reject("vitals", "an account that may only exit cannot give them; remove vitals or proof")
	}
	logIn := func(round Round, node remote.Node) Task {
		return Task{SelfTimed: true, Run: func(ctx context.Context) Observation {
			prepared, err := prepareLogin(ctx, round, node)
			if err != nil {
				return observed(results.Result{}, err)
			}
			defer prepared.Release()
			ctx, cancel := context.WithTimeout(ctx, check.Timeout)
			defer cancel()
			visit, err := round.Cluster.Login(ctx, node, proof, vitals)
			visit.Warning = cmp.Or(visit.Warning, prepared.Warning)
			seen := observed(describeVisit(visit, proof), err)
			seen.Waited = prepared.Waited
			return seen
		}}
	}
	probe := Probe{
		Tasks:     eachLoginNode(check, logIn),
		defaults:  defaults{every: time.Minute, timeout: 20 * time.Second, quorum: anyOne},
		measures:  measures{phases: []string{results.PhaseConnect, results.PhaseHandshake, results.PhaseAuth, results.PhaseSession}},
		Answers:   []health.Question{health.LogIn},
		tests:     partOf(check, results.PartLogin),
		watched:   []baseline.Measure{timeTaken(1)},
		isCheap:   true,
		OnCluster: true,
		Usage:     Usage{Proof: proof},
	}
	if vitals {
		probe.measures.values = vitalValues
	}
	if !requireCluster(check) {
		return probe
	}

	login := check.Cluster.Login
	switch {
	case login == nil:
		section.Reject("", "it needs a login; add one to the cluster "+check.Cluster.Name+", as in login: {host: login.example.org}")
	case login.ControlSocket != "":
		section.Reject("", "a control socket stays open while nobody can log in, so this check would pass falsely; "+
			"use kind: tcp with expect: ^SSH-")
	case login.SystemSSH:
		probe.Subject = login.Host
		probe.measures.phases = []string{results.PhaseSession}
	default:
		probe.Subject = login.User + "@" + login.Host
		if len(login.Jumps) > 0 {
			probe.measures.phases = append(probe.measures.phases, results.PhaseJump)
		}
		paceForCodes(check, &probe, login)
	}
	return probe
}

// paceForCodes leaves a round the time for a one-time code for each address, and some codes for the other checks.
func paceForCodes(check *config.Check, probe *Probe, login *config.Login) {
	period := login.CodePeriod()
	if period == 0 {
		return
	}
	least := period * time.Duration(max(len(login.Addresses), 2)+1)
	probe.defaults.every = max(2*least, 10*period)
	probe.isRationed = true
	if every := check.Schedule.Every; every > 0 && every < least {
		const problem = "each login needs a one-time code of its own, and there is one every %s; make it %s or more, or leave it out"
		check.Section.Reject("every", fmt.Sprintf(problem, units.FormatDuration(period), units.FormatDuration(least)))
	}
}

// prepareLogin lets a scheduled login wait for its code only until the next round.
func prepareLogin(ctx context.Context, round Round, node remote.Node) (remote.Preparation, error) {
	if round.Origin != results.Scheduled || round.Cluster.Config.Login.CodePeriod() == 0 {
		return round.Cluster.Prepare(ctx, node)
	}
	limited, cancel := context.WithTimeout(ctx, round.Interval)
	defer cancel()
	prepared, err := round.Cluster.Prepare(limited, node)
	if err != nil && limited.Err() != nil && ctx.Err() == nil {
		const message = "there were too few one-time codes for all logins of this round; run the check less often"
		err = fault.Unknown(results.ReasonProber, results.PhaseAuth, message)
	}
	return prepared, err
}

func describeVisit(visit remote.LoginResult, proof remote.Proof) results.Result {
	result := results.Result{Phases: visit.Phases, Values: visit.Vitals, Finding: fault.Pass(visit.Host + " answered")}
	if visit.Host != "" {
		result.Notes.Set(results.NoteHost, visit.Host)
	} else {
		result.Message = "logged in"
	}
	if proof == remote.ProofExit {
		result.Notes.Set(results.NoteProof, string(proof))
		result.Message = "logged in, with only an exit status as proof"
	}
	if visit.Warning != "" {
		result.Finding = fault.Warn(results.ReasonProber, visit.Warning)
	}
	return result
}
