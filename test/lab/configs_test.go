package lab

import (
	"strings"

	"hpcanary/test/harness"
)

// Keys of a cluster that tests in several files use.
const (
	// rooms names the two halves of the lab's network.
	rooms   = "groups: {roomA: 'c[1-2]', roomB: 'c[3-4]'}"
	inRooms = harness.EagerSlurmCluster + ", " + rooms
	withMPI = inRooms + ", setup: 'export OMPI_MCA_pml=ob1 OMPI_MCA_btl=tcp,self OMPI_MCA_btl_tcp_if_include=eth0'"
	// kitAgent is where installKit puts the agent.
	kitAgent = "agent: /mnt/site/hpcanary"
)

// Keys of a check.
const (
	onScratch = "path: /mnt/scratch/canary, mount: /mnt/scratch"
	// bandwidthLimit fails a link that Throttle has slowed.
	bandwidthLimit = "limits: {bandwidth: {fail_below: 20Mbit/s}}"
)

// Checks of the suite s, which Sweep runs.
const (
	sweptBatch   = "batch: {kind: job, suites: [s]}"
	sweptScratch = "scratch: {kind: storage, from: compute, " + onScratch + ", timeout: 15s, suites: [s]}"
	sweptFabric  = "fabric: {kind: fabric, size: 4MiB, timeout: 30s, " + bandwidthLimit + ", suites: [s]}"
	sweptMPI     = "mpi: {kind: fabric, transport: mpi, launcher: srun --mpi=pmix --ntasks-per-node=1, size: 2MiB, timeout: 40s, " +
		bandwidthLimit + ", suites: [s]}"
)

// loginAt has the keys of the lab's login, with another host in place of login.lab.test.
func loginAt(host string) string {
	return strings.Replace(harness.LabLogin, "login.lab.test", host, 1)
}

// deadReceiver keeps every alert in its outbox, where alertsWaiting can count them.
const deadReceiver = "alerts: {dead: {kind: webhook, url: 'http://127.0.0.1:1/'}}\n"

// alertsWaiting returns the number of alerts for deadReceiver as text, or "" until the daemon has looked for any.
func alertsWaiting(l *harness.Lab, daemon *harness.Process) string {
	l.T.Helper()
	const series = `hpcanary_output_waiting{output="alerts: dead to 127.0.0.1:1"} `
	_, rest, _ := strings.Cut(l.Get(daemon, "/metrics"), series)
	count, _, _ := strings.Cut(rest, "\n")
	return count
}
