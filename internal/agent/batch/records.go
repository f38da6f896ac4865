package batch

import (
	"context"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/ledger"
	"hpcanary/results"
)

// RecordReader reads a batch system's record of all users' jobs, without calling its controller.
type RecordReader func(context.Context, Host, ledger.Query) (ledger.Answer, error)

// cannotRead makes any failure of a reader unknown. Jobs go on without their records, so it shows nothing about the cluster.
func cannotRead(err error) error {
	return fault.Unknown(results.ReasonRecords, "", "the record of jobs cannot be read: "+fault.From(err).Message)
}

// withNodes sets a job's nodes. It reports false for what is no host list, as for a job that never got any.
func withNodes(job ledger.Job, list string) (ledger.Job, bool) {
	nodes, err := hostlist.Expand(list)
	job.Nodes = list
	job.Width = len(nodes)
	return job, err == nil && len(nodes) > 0
}
