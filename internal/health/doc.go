// Package health decides how a check is doing, so that the terminal, the page, reports and alerts all agree.
// It is pure: it reads no clock and stores nothing, and the time is always passed in.
//
// A round of a check gives a result for each target, and a verdict on the whole. Verdicts in a row that say the same
// form a [Run]. Outages, incidents, alarms and availability are all derived afresh from runs, each time they are asked for.
// A [results.Trouble] is anything in a verdict that is not well, and a fault is a trouble that users would suffer from.
//
// The files that judge one round:
//
//	clean.go     makes a result from outside safe to store and show
//	limits.go    holds a result's times and values against the configured limits
//	storage.go   compares what several nodes say of one file system
//	controls.go  says when a failure may lie in the prober's own network
//	verdict.go   turns the targets' results into a verdict, by the quorum
//	carry.go     keeps earlier faults in the state until their targets are seen again
//
// Those that describe the present:
//
//	state.go     a check's latest round, and when it is overdue
//	trouble.go   the faults in a state, and what changed between two states
//	answer.go    whether users can log in, submit, start jobs and use files
//	ce_blame.go  whether a fault lies in a compute element or in the cluster behind it
//
// Those that condense the past:
//
//	run.go       verdicts in a row
//	summary.go   what is kept of a day, with timings.go for its latency and jobs.go for its jobs
//	outage.go    failures in a row
//	episode.go   one target's results in a row that did not pass, and since when a check has not
//
// Those that derive incidents. Start reading at [Record.Incidents].
//
//	record.go    the input, and the order of the steps
//	incident.go  an incident, with note.go for who is responsible
//	series.go    when outages open an incident, and when it closes
//	down.go      incidents of a whole check, with down_join.go for checks that met one fault
//	degraded.go  incidents of single targets, with degraded_join.go for targets that met one fault
//	alarm.go     whether an incident, or blindness, should wake somebody now
//
// Those that join several probers' runs into one set, from which all else is derived in the same way:
//
//	joint.go  whose run holds at each moment, with joint_overrule.go for the faults that another prober did not find
//
// Those that give availability:
//
//	maintenance.go  windows, and scheduled time
//	blocked.go      when blocked time counts as downtime
//	timeline.go     what each millisecond of a period was, with node_time.go for node-hours
//	tally.go        the sums, and the exact ratios
package health
