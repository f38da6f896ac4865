package metrics

import (
	"io"
	runtimemetrics "runtime/metrics"
	"slices"

	"hpcanary/internal/lib/version"
	"hpcanary/internal/status"
)

// The metrics in this file are about the prober itself. Their families are made anew for each scrape,
// so that no series outlives its cluster, control or output.

func writeOwnHealth(out io.Writer, view status.View) {
	build := newFamily("build_info", "gauge", "The version that is running.")
	build.setGauge(1, "version", version.String())

	reload := newFamily("config_last_reload_successful", "gauge", "0 if the last reload was refused and an older config is running.")
	reload.setGauge(oneIf(view.ReloadWorked))

	store := newFamily("store_writable", "gauge", "0 while results cannot be written to the database.")
	store.setGauge(oneIf(view.StoreWorks()))

	calls := newFamily("controller_calls_total", "counter", "Calls that this daemon has made to the batch controller.")
	for cluster, count := range view.ControllerCalls {
		calls.setCounter(uint64(count), "cluster", cluster)
	}

	controls := newFamily("control_up", "gauge", "Whether a control outside the cluster can be reached.")
	for _, control := range view.Controls {
		if control.Status != "" {
			controls.setGauge(oneIf(control.Status.Up()), "target", control.Target)
		}
	}
	writeFamilies(out, build, reload, store, calls, controls)
	writePeers(out, view)
}

func writePeers(out io.Writer, view status.View) {
	up := newFamily("peer_up", "gauge", "0 once a peer has been silent for its gone_after.")
	offset := newFamily("peer_clock_offset_seconds", "gauge", "How far a peer's clock is ahead, or 0 if that is under 2 s.")
	differs := newFamily("peer_differs", "gauge", "1 if a peer has another version, or other checks, rules or peers.")
	for _, other := range view.Peers {
		up.setGauge(oneIf(!other.IsGone), "peer", other.Name)
		offset.setGauge(other.OffsetSeconds, "peer", other.Name)
		differs.setGauge(oneIf(other.Differences != nil), "peer", other.Name)
	}
	path := newFamily("path_fault", "gauge", "1 while a prober has trouble with a check that another passes.")
	for _, vantage := range view.Plan.Config.Vantages() {
		isItsOwn := func(fault status.PathFault) bool { return fault.Vantage == vantage }
		path.setGauge(oneIf(slices.ContainsFunc(view.PathFaults, isItsOwn)), "prober", vantage)
	}
	writeFamilies(out, up, offset, differs, path)
}

func writeDeliveries(out io.Writer, deliveries []status.Delivery) {
	failing := newFamily("output_failing", "gauge", "1 if the last attempt to deliver to a push's or an alert's receiver failed.")
	waiting := newFamily("output_waiting", "gauge", "Batches or alerts that have yet to be delivered.")
	dropped := newFamily("output_dropped_total", "counter", "Batches or alerts that a full queue has lost.")
	for _, delivery := range deliveries {
		failing.setGauge(oneIf(delivery.Error != ""), "output", delivery.Name)
		waiting.setGauge(float64(delivery.Waiting), "output", delivery.Name)
		dropped.setCounter(uint64(delivery.Dropped), "output", delivery.Name)
	}
	writeFamilies(out, failing, waiting, dropped)
}

func writeRuntime(out io.Writer) {
	goroutines := newFamily("goroutines", "gauge", "The daemon's goroutines.")
	goroutines.setGauge(readRuntime("/sched/goroutines:goroutines"))

	heap := newFamily("heap_bytes", "gauge", "The daemon's heap that was in use at the last collection.")
	heap.setGauge(readRuntime("/gc/heap/live:bytes"))

	writeFamilies(out, goroutines, heap)
}

func readRuntime(name string) float64 {
	samples := []runtimemetrics.Sample{{Name: name}}
	runtimemetrics.Read(samples)
	return float64(samples[0].Value.Uint64())
}
