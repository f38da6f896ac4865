package status

import (
	"slices"

	"hpcanary/internal/health"
	"hpcanary/probes"
	"hpcanary/results"
)

// Topic is one of the users' questions about a cluster, with the checks that answer it.
// A topic without a Question stands for its checks as they are.
type Topic struct {
	Cluster  string          `json:"cluster"`
	Question health.Question `json:"question"`
	Checks   []string        `json:"checks"`
	health.Answer
}

// Topics gives every question, for each cluster.
func (v View) Topics() (topics []Topic) {
	for _, cluster := range v.Plan.Config.Clusters {
		var evidence []health.Evidence
		for _, check := range v.Plan.Checks {
			if check.Cluster == cluster {
				evidence = append(evidence, v.evidenceOf(check))
			}
		}
		for _, question := range health.Questions() {
			topic := Topic{Cluster: cluster.Name, Question: question, Checks: []string{}, Answer: question.Answer(evidence)}
			for _, one := range evidence {
				if slices.Contains(one.Answers, question) {
					topic.Checks = append(topic.Checks, one.Verdict.Check)
				}
			}
			topics = append(topics, topic)
		}
	}
	return topics
}

// TopicOf makes a topic of some checks, without a question.
func (v View) TopicOf(checks ...string) Topic {
	var evidence []health.Evidence
	for _, name := range checks {
		evidence = append(evidence, v.evidenceOf(v.Plan.Check(name)))
	}
	return Topic{Checks: checks, Answer: health.Question("").Answer(evidence)}
}

// evidenceOf adds to a blocked check the state of the check that blocks it.
func (v View) evidenceOf(check *probes.Check) health.Evidence {
	evidence := health.Evidence{State: v.State(check.Name), Answers: check.Answers, Tests: check.Rule.Tests, Uses: check.Uses()}
	if evidence.Verdict.Reason != results.ReasonBlocked {
		return evidence
	}
	for _, name := range v.History.Rules.Needed(check.Name) {
		if state := v.State(name); state.Verdict.Status == results.Fail {
			evidence.Blocker = &state
		}
	}
	return evidence
}

// Timeline is up when all of the topic's checks are, as its question reads them. The topic must have checks.
func (v View) Timeline(topic Topic, period results.Period) health.Timeline {
	// While the batch system keeps a check's jobs from the files, the checks that need no job decide alone.
	silent := results.Finding{Status: results.Unknown, Reason: results.ReasonUntested}
	if slices.ContainsFunc(topic.Checks, func(name string) bool { return !v.Plan.Check(name).InJob }) {
		silent = results.Finding{Status: results.Pass}
	}
	members := make([]health.Timeline, len(topic.Checks))
	for i, check := range topic.Checks {
		runs := slices.Clone(health.During(v.History.Runs(check), period))
		for at := range runs {
			reading := topic.Question.Reading(runs[at].Finding)
			if !topic.Question.IsAbout(runs[at].Cause()) {
				reading = silent
			}
			if reading != runs[at].Finding {
				runs[at].Finding = reading
				runs[at].Troubles = nil
			}
		}
		members[i] = health.NewTimeline(runs, v.History.Scheduled(check), period)
	}
	return health.CombineTimelines(members, false)
}
