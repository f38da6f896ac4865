package metrics

import (
	"io"
	"iter"
	runtimemetrics "runtime/metrics"

	"hpcanary/internal/health"
	"hpcanary/internal/lib/version"
	"hpcanary/internal/output"
	"hpcanary/internal/status"
	"hpcanary/probes"
	"hpcanary/results"
)

const upHelp = ": 1 for pass or warn, 0 for fail, absent for unknown."

func writeChecks(out io.Writer, view status.View) {
	info := gauge("check_info", "The check's kind, cluster and labels.")
	status := gauge("check_status", "1 for the status that the check has now, 0 for the others.")
	code := gauge("check_state", "The status as Nagios numbers it: 0 for pass or busy, 1 for warn, 2 for fail, 3 for unknown.")
	reason := gauge("check_reason", "1 for the reason of a check that does not pass.")
	up := gauge("check_up", "Whether the check is up"+upHelp)
	targets := gauge("check_targets", "The targets of the last round, and those with a fault from before, by status.")
	incident := gauge(
		"check_incident",
		"1 from when the check's own outage should wake someone until it is seen to recover, outside maintenance.",
	)
	degraded := gauge("check_degraded", "1 while the check is up and a fault stands against some of its targets.")
	degradedIncident := gauge("check_degraded_incident", "As check_incident, for the check's own incidents of the severity degraded.")
	blind := gauge("check_blind", "1 while the check has been unknown for longer than its blind_after, outside maintenance.")
	maintenance := gauge("check_in_maintenance", "1 while a maintenance window covers the check.")
	lastRun := gauge("check_last_result_timestamp_seconds", "When the check's last verdict began to hold.")
	validUntil := gauge("check_valid_until_timestamp_seconds", "When that verdict turns unknown if no other follows.")
	for i, check := range view.Plan.Checks {
		name := check.Name
		state := view.States[i]
		alarm := view.Alarms[check.Name]
		labels := []string{"check", name, "cluster", "", "kind", check.Kind}
		if check.Cluster != nil {
			labels[3] = check.Cluster.Name
		}
		for _, label := range check.Labels {
			labels = append(labels, label.Name, label.Value)
		}
		info.add(1, labels...)
		code.add(float64(output.PluginCode(health.Urgency(state.Verdict.Finding))), "check", name)
		for _, one := range results.Statuses() {
			status.add(output.OneIf(state.Verdict.Status == one), "check", name, "status", string(one))
			targets.add(float64(output.CountStatus(one, state.Targets)), "check", name, "status", string(one))
		}
		if state.Verdict.Status != results.Pass {
			reason.add(1, "check", name, "reason", string(state.Verdict.Reason))
		}
		if state.Verdict.Status != results.Unknown {
			up.add(output.OneIf(state.Verdict.Status.Up()), "check", name)
		}
		incident.add(output.OneIf(alarm.IsDown), "check", name)
		degraded.add(output.OneIf(state.IsDegraded()), "check", name)
		degradedIncident.add(output.OneIf(alarm.IsDegraded), "check", name)
		blind.add(output.OneIf(alarm.IsBlind), "check", name)
		maintenance.add(output.OneIf(alarm.Muted), "check", name)
		if !state.Verdict.Start.IsZero() {
			lastRun.add(float64(state.Verdict.Start.Unix()), "check", name)
			validUntil.add(float64(state.Verdict.ValidUntil.Unix()), "check", name)
		}
	}
	writeAll(out, info, status, code, reason, up, targets, incident, degraded, degradedIncident, blind, maintenance, lastRun, validUntil)
}

func writeResults(out io.Writer, view status.View) {
	write := func(g *momentary, of func(*probes.Check, health.State) iter.Seq[*results.Result], add func(*momentary, *results.Result, string)) {
		g.drain = out
		for i, check := range view.Plan.Checks {
			for result := range of(check, view.States[i]) {
				add(g, result, check.Name)
			}
		}
		writeAll(out, g)
	}
	write(gauge("target_status", "1 for the status and reason that the target has now."), ownSeries, func(g *momentary, result *results.Result, check string) {
		g.add(1, "check", check, "reason", string(result.Reason), "status", string(result.Status), "target", result.Target)
	})
	write(gauge("target_up", "Whether the target is up"+upHelp), ownSeries, func(g *momentary, result *results.Result, check string) {
		if result.Status != results.Unknown {
			g.add(output.OneIf(result.Status.Up()), "check", check, "target", result.Target)
		}
	})
	write(gauge("last_duration_seconds", "Time taken by the last result."), measured, func(g *momentary, result *results.Result, check string) {
		g.add(result.Seconds, "check", check, "target", result.Target)
	})
	write(gauge("last_phase_seconds", "Time taken by each phase of the last result."), measured, func(g *momentary, result *results.Result, check string) {
		for _, phase := range output.CapMeasures(result.Phases) {
			g.add(phase.Value, "check", check, "phase", phase.Name, "target", result.Target)
		}
	})
	write(gauge("last_value", "What the last result measured, in base units."), measured, func(g *momentary, result *results.Result, check string) {
		for _, value := range output.CapMeasures(result.Values) {
			g.add(value.Value, "check", check, "name", value.Name, "target", result.Target)
		}
	})
}

func counter(name, help string) *momentary {
	return &momentary{family: newFamily(name, "counter", help)}
}

func writeOwnHealth(out io.Writer, view status.View) {
	build := gauge("build_info", "The version that is running.")
	build.add(1, "version", version.String())
	reload := gauge("config_last_reload_successful", "0 if the last reload was refused and an older config is running.")
	reload.add(output.OneIf(view.ReloadWorked))
	store := gauge("store_writable", "0 while results cannot be written to the database.")
	store.add(output.OneIf(view.StoreWorks))
	calls := counter("controller_calls_total", "Calls that this daemon has made to the batch controller.")
	for cluster, count := range view.ControllerCalls {
		calls.add(float64(count), "cluster", cluster)
	}
	controls := gauge("control_up", "Whether a control outside the cluster can be reached.")
	for _, control := range view.Controls {
		if control.Status != "" {
			controls.add(output.OneIf(control.Status.Up()), "target", control.Target)
		}
	}
	failing := gauge("output_failing", "1 if the last attempt to deliver to a push's or an alert's receiver failed.")
	waiting := gauge("output_waiting", "Batches or alerts that have yet to be delivered.")
	dropped := counter("output_dropped_total", "Batches or alerts that a full queue has lost.")
	for _, delivery := range view.Deliveries {
		failing.add(output.OneIf(delivery.Error != ""), "output", delivery.Name)
		waiting.add(float64(delivery.Waiting), "output", delivery.Name)
		dropped.add(float64(delivery.Dropped), "output", delivery.Name)
	}
	writeAll(out, build, reload, store, calls, controls, failing, waiting, dropped)
}

func writeRuntime(out io.Writer) {
	samples := []runtimemetrics.Sample{{Name: "/sched/goroutines:goroutines"}, {Name: "/gc/heap/live:bytes"}}
	runtimemetrics.Read(samples)
	goroutines := gauge("goroutines", "The daemon's goroutines.")
	heap := gauge("heap_bytes", "The daemon's heap that was in use at the last collection.")
	goroutines.add(float64(samples[0].Value.Uint64()))
	heap.add(float64(samples[1].Value.Uint64()))
	writeAll(out, goroutines, heap)
}
