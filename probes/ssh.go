package probes

import (
	"context"
	"time"

	"hpcanary/config"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/remote"
	"hpcanary/results"
)

func readSSH(check *config.Check) probe {
	proof := yamlfile.Value(check.Section, "proof", yamlfile.OneOf(remote.ProofToken, remote.ProofExit), remote.ProofToken)
	ssh := probe{onCluster: true, cheap: true, every: time.Minute, timeout: 20 * time.Second, quorum: anyOne, phases: []string{"connect", "handshake", "auth", "session"}}
	ssh.answers = []health.Question{health.LogIn}
	ssh.usage.Proof = proof
	ssh.tests = partOf(check, results.PartLogin)
	vitals := yamlfile.Value(check.Section, "vitals", yamlfile.Bool, false)
	if vitals {
		ssh.values = []value{{"load", units.Count}, {"free_memory", units.Bytes}, {"free_memory" + shareSuffix, units.Ratio}, {"clock_offset", units.Seconds}}
	}
	if vitals && proof == remote.ProofExit {
		check.Section.Reject("vitals", "an account that may only exit cannot give them; remove vitals or proof")
	}
	if requireCluster(check) {
		switch login := check.Cluster.Login; {
		case login == nil:
			check.Section.Reject("", "it needs a login; add one to the cluster "+check.Cluster.Name+", as in login: {host: login.example.org}")
		case login.ControlSocket != "":
			check.Section.Reject("", "a control socket stays open while nobody can log in, so this check would pass falsely; use kind: tcp with expect: ^SSH-")
		case login.SystemSSH:
			ssh.subject = login.Host
			ssh.phases = []string{"session"}
		default:
			ssh.subject = login.User + "@" + login.Host
			if len(login.Jumps) > 0 {
				ssh.phases = append(ssh.phases, "jump")
			}
		}
	}
	ssh.tasks = eachLoginNode(check, func(round Round, node remote.Node) Task {
		return Task{Run: func(ctx context.Context) Observation {
			visit, err := round.Cluster.Login(ctx, node, proof, vitals)
			return observed(describeVisit(visit, proof), err)
		}}
	})
	return ssh
}

func describeVisit(visit remote.Visit, proof remote.Proof) results.Result {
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
