package batch

import (
	"context"
	"slices"
	"strings"

	"hpcanary/internal/lib/hostlist"
)

// markDeadNodes names the nodes of running jobs that the server has lost. It lets such a job stay in the state R for minutes,
// or for good.
func markDeadNodes(ctx context.Context, c client, jobs []Job) {
	if !slices.ContainsFunc(jobs, Job.HoldsNodes) {
		return
	}
	listing, _, _ := queryPBSFamily(ctx, c, 1, "pbsnodes", "-l") // without it, the job will run out of time
	isDead := map[string]bool{}
	for line := range strings.Lines(listing) {
		fields := strings.Fields(line)
		if len(fields) >= 2 && slices.Contains(strings.Split(fields[1], ","), "down") {
			isDead[withoutVnodeIndex(fields[0])] = true
		}
	}
	for i, job := range jobs {
		nodes, _ := hostlist.Expand(job.Nodes) // they were folded here
		dead := slices.DeleteFunc(nodes, func(node string) bool { return !isDead[node] })
		if job.HoldsNodes() && len(dead) > 0 {
			jobs[i].DeadNodes = hostlist.Fold(dead)
		}
	}
}
