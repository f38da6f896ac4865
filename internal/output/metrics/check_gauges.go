package metrics

import (
	"io"

	"hpcanary/internal/output"
	"hpcanary/internal/status"
	"hpcanary/results"
)

// checkGauge is a gauge about checks or their targets. Its write adds the series of one check.
type checkGauge struct {
	name  string
	help  string
	write func(w *gaugeWriter, check *checkView)
}

// writeCheckGauges goes through all the checks for each gauge, because Prometheus wants the series of one metric together.
func writeCheckGauges(out io.Writer, view status.View) {
	checks := checkViews(view)
	w := &gaugeWriter{out: out}
	for _, gauge := range checkGauges {
		w.begin(gauge.name, gauge.help)
		for i := range checks {
			gauge.write(w, &checks[i])
		}
	}
	w.flush()
}

const upHelp = ": 1 for pass or warn, 0 for fail, absent for unknown."

var checkGauges = []checkGauge{
	{
		name: "check_info",
		help: "The check's kind, cluster and labels.",
		write: func(w *gaugeWriter, check *checkView) {
			cluster := ""
			if check.Cluster != nil {
				cluster = check.Cluster.Name
			}
			labels := []string{"check", check.Name, "cluster", cluster, "kind", check.Kind}
			for _, label := range check.Labels {
				labels = append(labels, label.Name, label.Value)
			}
			w.add(1, labels...)
		},
	},
	{
		name: "check_status",
		help: "1 for the status that the check has now, 0 for the others.",
		write: func(w *gaugeWriter, check *checkView) {
			for _, one := range results.Statuses() {
				w.add(oneIf(check.state.Verdict.Status == one), "check", check.Name, "status", string(one))
			}
		},
	},
	{
		name: "check_state",
		help: "The status as Nagios numbers it: 0 for pass or busy, 1 for warn, 2 for fail, 3 for unknown.",
		write: func(w *gaugeWriter, check *checkView) {
			w.add(check.nagiosCode(), "check", check.Name)
		},
	},
	{
		name: "check_reason",
		help: "1 for the reason of a check that does not pass.",
		write: func(w *gaugeWriter, check *checkView) {
			if check.state.Verdict.Status != results.Pass {
				w.add(1, "check", check.Name, "reason", string(check.state.Verdict.Reason))
			}
		},
	},
	{
		name: "check_up",
		help: "Whether the check is up" + upHelp,
		write: func(w *gaugeWriter, check *checkView) {
			if check.state.Verdict.Status != results.Unknown {
				w.add(oneIf(check.state.Verdict.Status.Up()), "check", check.Name)
			}
		},
	},
	{
		name: "check_targets",
		help: "The targets of the last round, and those with a fault from before, by status.",
		write: func(w *gaugeWriter, check *checkView) {
			for _, one := range results.Statuses() {
				count := output.CountStatus(one, check.state.Targets)
				w.add(float64(count), "check", check.Name, "status", string(one))
			}
		},
	},
	{
		name: "check_incident",
		help: "1 from when the check's own outage should wake someone until it is seen to recover, outside maintenance.",
		write: func(w *gaugeWriter, check *checkView) {
			w.add(oneIf(check.alarm.IsDown), "check", check.Name)
		},
	},
	{
		name: "check_degraded",
		help: "1 while the check is up and a fault stands against some of its targets.",
		write: func(w *gaugeWriter, check *checkView) {
			w.add(oneIf(check.state.IsDegraded()), "check", check.Name)
		},
	},
	{
		name: "check_degraded_incident",
		help: "As check_incident, for the check's own incidents of the severity degraded.",
		write: func(w *gaugeWriter, check *checkView) {
			w.add(oneIf(check.alarm.IsDegraded), "check", check.Name)
		},
	},
	{
		name: "check_blind",
		help: "1 while the check has been unknown for longer than its blind_after, outside maintenance.",
		write: func(w *gaugeWriter, check *checkView) {
			w.add(oneIf(check.alarm.IsBlind), "check", check.Name)
		},
	},
	{
		name: "check_in_maintenance",
		help: "1 while a maintenance window covers the check.",
		write: func(w *gaugeWriter, check *checkView) {
			w.add(oneIf(check.alarm.Muted), "check", check.Name)
		},
	},
	{
		name: "check_last_result_timestamp_seconds",
		help: "When the check's last verdict began to hold.",
		write: func(w *gaugeWriter, check *checkView) {
			if check.hasVerdict() {
				w.add(float64(check.state.Verdict.Start.Unix()), "check", check.Name)
			}
		},
	},
	{
		name: "check_valid_until_timestamp_seconds",
		help: "When that verdict turns unknown if no other follows.",
		write: func(w *gaugeWriter, check *checkView) {
			if check.hasVerdict() {
				w.add(float64(check.state.Verdict.ValidUntil.Unix()), "check", check.Name)
			}
		},
	},
	{
		name: "cover_nodes",
		help: "The compute nodes that have passed within the check's cover time (proven), and the others by why they have not.",
		write: func(w *gaugeWriter, check *checkView) {
			if check.cover == nil {
				return
			}
			w.add(float64(check.cover.Proven), "check", check.Name, "state", "proven")
			counts := map[results.WhyUnproven]int{}
			for _, unproven := range check.cover.Unproven {
				counts[unproven.Why] = unproven.Count
			}
			for _, why := range results.WhysUnproven() {
				w.add(float64(counts[why]), "check", check.Name, "state", string(why))
			}
		},
	},
	{
		name: "cover_ratio",
		help: "The share of its compute nodes that have passed within the check's cover time.",
		write: func(w *gaugeWriter, check *checkView) {
			if check.cover != nil {
				w.add(float64(check.cover.Proven)/float64(check.cover.Nodes), "check", check.Name)
			}
		},
	},
	{
		name: "target_status",
		help: "1 for the status and reason that the target has now.",
		write: func(w *gaugeWriter, check *checkView) {
			for result := range check.targetsWithSeries {
				w.add(1, "check", check.Name, "reason", string(result.Reason), "status", string(result.Status), "target", result.Target)
			}
		},
	},
	{
		name: "target_up",
		help: "Whether the target is up" + upHelp,
		write: func(w *gaugeWriter, check *checkView) {
			for result := range check.targetsWithSeries {
				if result.Status != results.Unknown {
					w.add(oneIf(result.Status.Up()), "check", check.Name, "target", result.Target)
				}
			}
		},
	},
	{
		name: "last_duration_seconds",
		help: "Time taken by the last result.",
		write: func(w *gaugeWriter, check *checkView) {
			for result := range check.measuredResults {
				w.add(result.Seconds, "check", check.Name, "target", result.Target)
			}
		},
	},
	{
		name: "last_phase_seconds",
		help: "Time taken by each phase of the last result.",
		write: func(w *gaugeWriter, check *checkView) {
			for result := range check.measuredResults {
				for _, phase := range output.CapMeasures(result.Phases) {
					w.add(phase.Value, "check", check.Name, "phase", phase.Name, "target", result.Target)
				}
			}
		},
	},
	{
		name: "last_value",
		help: "What the last result measured, in base units.",
		write: func(w *gaugeWriter, check *checkView) {
			for result := range check.measuredResults {
				for _, value := range output.CapMeasures(result.Values) {
					w.add(value.Value, "check", check.Name, "name", value.Name, "target", result.Target)
				}
			}
		},
	},
}
