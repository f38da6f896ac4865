package probes

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"hpcanary/canary"
	"hpcanary/config"
	"hpcanary/internal/agent"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
)

// readOrder reads the keys that all checks in a job share. job.Nodes is the least number of nodes.
func readOrder(check *config.Check, job agent.Job, timeout time.Duration) canary.Order {
	section := check.Section
	job.Queue = yamlfile.Value(section, "queue", config.ParseBatchName, "")
	job.Reservation = yamlfile.Value(section, "reservation", config.ParseBatchName, "")
	job.Nodes = yamlfile.Value(section, "nodes", yamlfile.Int(job.Nodes, agent.MaxNodes), job.Nodes)
	job.Walltime = yamlfile.Value(section, "walltime", units.ParseDuration, 0)
	job.Args = yamlfile.List(section, "args", parseArg)
	order := canary.Order{
		Check:   check.Name,
		Job:     job,
		Timeout: timeout,
		MaxWait: yamlfile.Value(section, "max_wait", units.ParseDuration, defaultMaxWait),
		Rotate:  yamlfile.Value(section, "rotate", yamlfile.Bool, len(job.Tasks) > 0 || wantsCover(section)),
	}
	if section.Has("via") {
		order.Via = readVia(check, job)
		order.Rotate = false
	} else {
		fitToBatchSystem(check, &order)
	}

	walltime := order.Job.Walltime
	for i, task := range order.Job.Tasks {
		order.Job.Tasks[i].Limit = timeout
		if task.Soak != nil && walltime != 0 && walltime <= task.Soak.For {
			section.Reject("walltime", "the soak would not fit in it; make it longer than for, or leave it out")
		}
		if task.GPU != nil && walltime != 0 && walltime < task.GPU.Hold(timeout) {
			hold := units.FormatDuration(task.GPU.Hold(timeout))
			section.Reject("walltime", "the test may take "+hold+"; make it longer, or leave it out")
		}
	}
	order.Job.Walltime = cmp.Or(walltime, walltimeOf(order.Job))
	return order
}

// fitToBatchSystem has the cluster's dialect read the job's args, and rejects what that batch system cannot do.
func fitToBatchSystem(check *config.Check, order *canary.Order) {
	dialect, known := requireBatch(check)
	if !known {
		return
	}
	section := check.Section
	job := &order.Job
	job.Parallel = check.Cluster.Parallel
	job.SlotsPerNode = check.Cluster.SlotsPerNode
	parsed, argsErr := dialect.ReadArgs(job.Request)
	_, reservationErr := dialect.ReadArgs(batch.Request{Reservation: job.Reservation})
	rejectImpossible(check, dialect, parsed.Request)
	switch {
	case reservationErr != nil:
		section.Reject("reservation", reservationErr.Error())
	case argsErr != nil:
		section.Reject("args", argsErr.Error())
	case parsed.Nodes < job.Nodes && !section.Has("nodes"):
		section.Reject("args", "they ask for fewer nodes than this check needs; remove that option")
	}
	if parsed.NamesNodes && order.Rotate && section.Has("rotate") {
		section.Reject("rotate", "args already name nodes; remove one of the two")
	}
	if asked := parsed.GPUsOnEachNode(); asked > 0 && asked < job.GPUWish(dialect).Count {
		section.Reject("count", fmt.Sprintf("args ask for only %d on each node, so it could never pass; remove one of the two", asked))
	}
	job.Request = parsed.Request
	order.MayPin = !parsed.NamesNodes && parsed.Cluster == "" && !dialect.SingleHost
	order.Rotate = order.Rotate && order.MayPin
}

// reshape gives the order another width and length. It keeps a walltime that the config gave, unless the job would
// no longer fit in it.
func reshape(check *config.Check, order canary.Order, leastNodes, nodes int, length time.Duration) (canary.Order, error) {
	job := &order.Job
	job.Nodes = cmp.Or(nodes, job.Nodes)
	job.Tasks = slices.Clone(job.Tasks)
	isTooWide := job.Nodes > 1 && (order.Via != "" || job.Nodes > dialectOf(check).Widest(job.Request))
	switch {
	case job.Nodes < leastNodes:
		return order, fmt.Errorf("%s needs at least %d nodes", check.Name, leastNodes)
	case isTooWide:
		const why = "as it has no parallel_environment or goes through a compute element"
		return order, fmt.Errorf("%s can have only one node, %s", check.Name, why)
	case length == 0:
	case isSoak(*job):
		job.Tasks[0].Soak = new(*job.Tasks[0].Soak)
		job.Tasks[0].Soak.For = length
	case len(job.Tasks) > 0 && job.Tasks[0].GPU != nil:
		job.Tasks[0].GPU = new(*job.Tasks[0].GPU)
		job.Tasks[0].GPU.Burn = length
	default:
		return order, fmt.Errorf("%s takes as long as it takes; leave out for, or name a check of the kind soak or gpu", check.Name)
	}
	if length > 0 && !check.Section.Has("walltime") {
		job.Walltime = 0
	}
	if length > 0 || !check.Section.Has("walltime") {
		job.Walltime = max(job.Walltime, walltimeOf(*job))
	}
	return order, nil
}

// walltimeOf is the default walltime: that of the longest task and a margin, in whole minutes.
func walltimeOf(job agent.Job) time.Duration {
	longest := time.Minute
	for _, task := range job.Tasks {
		longest = max(longest, task.Longest(job.Nodes))
	}
	return (longest + time.Minute + 30*time.Second).Truncate(time.Minute)
}

// parseArg refuses what the batch system would quietly take for one option's value.
func parseArg(text string) (string, error) {
	if strings.Contains(text, " -") && strings.HasPrefix(text, "-") {
		return "", fmt.Errorf("%q holds several options; write them as a list, as in [--account=ops, --qos=short]", text)
	}
	if strings.Contains(text, "${") {
		return yamlfile.WithVariables(yamlfile.Text)(text)
	}
	return text, nil
}

func rejectImpossible(check *config.Check, dialect batch.Dialect, request batch.Request) {
	if request.Reservation != "" && !dialect.HasReservations {
		check.Section.Reject("reservation", "the "+dialect.Name+" batch system has no reservations that a job can name; remove it")
	}
	if request.Nodes > dialect.Widest(request) {
		check.Section.Reject("nodes", "on "+dialect.Name+" a job has several nodes only through a parallel environment; "+
			"give the cluster "+check.Cluster.Name+" a parallel_environment that has control_slaves "+
			"and a fixed allocation_rule, and that rule as slots_per_node")
	}
}
