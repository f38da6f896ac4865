package batch

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// The server and the scheduler use the same words whether other jobs fill a limit or a job passes it all alone.
// Only the first is busy, so the limits themselves are read.

// limitKind lists the attributes of a server or queue that limit jobs at one stage. Each may also be followed by "_res.NAME".
type limitKind string

const (
	runLimits    limitKind = "max_run max_running max_user_run max_user"
	submitLimits limitKind = "max_queued queued_jobs_threshold max_queuable max_user_queuable"
)

// demand is what a job counts for against limits.
type demand struct {
	user, queue string
	// resources are those of the whole job.
	resources []attribute
	// said is the complaint about the job. It is the only place that names its group or project.
	said string
}

// amountOf takes "" for the number of jobs.
func (d demand) amountOf(resource string) float64 {
	if resource == "" {
		return 1
	}
	return pbsAmount(record{attributes: d.resources}.get(resource))
}

var complaintWord = regexp.MustCompile(`[\w.-]*\w`)

func (d demand) mentions(name string) bool {
	return slices.Contains(complaintWord.FindAllString(d.said, -1), name)
}

// limitEntry matches each entry of a limit such as [u:PBS_GENERIC=2],[o:PBS_ALL=10].
var limitEntry = regexp.MustCompile(`\[(\w):"?([^="]+)"?=([^\]]+)\]`)

// bounds lists the amounts that a limit allows the job. A limit of the old style is one bare amount.
func (d demand) bounds(limit string) (amounts []string) {
	const everyone = "PBS_GENERIC"
	if !strings.Contains(limit, "[") {
		return []string{limit}
	}
	hasOwnEntry := strings.Contains(limit, "[u:"+d.user+"=")
	for _, entry := range limitEntry.FindAllStringSubmatch(limit, -1) {
		name, amount := entry[2], entry[3]
		var applies bool
		switch entry[1] {
		case "o":
			applies = true
		case "u":
			applies = name == d.user || (name == everyone && !hasOwnEntry)
		case "g":
			applies = d.mentions(name) || (name == everyone && (d.mentions("per-group") || d.mentions("Group")))
		case "p":
			applies = d.mentions(name) || (name == everyone && (d.mentions("per-project") || d.mentions("Project")))
		}
		if applies {
			amounts = append(amounts, amount)
		}
	}
	return amounts
}

// weighLimits reports whether any limit of the kind applies to the job, and quotes one that the job passes all alone.
func (t queueTable) weighLimits(kind limitKind, job demand) (isLimited bool, passedAlone string) {
	holders := []record{t.server}
	for _, queue := range slices.Concat(t.executing, t.routing) {
		if queue.name == job.queue || job.mentions(queue.name) {
			holders = append(holders, queue)
		}
	}
	for _, holder := range holders {
		for _, limit := range holder.attributes {
			name, resource, _ := strings.Cut(limit.name, "_res.")
			if !hasWord(string(kind), name) {
				continue
			}
			for _, most := range job.bounds(limit.value) {
				isLimited = true
				if job.amountOf(resource) > pbsAmount(most) {
					return true, fmt.Sprintf("it alone passes %s = %s of %s", limit.name, limit.value, holder.name)
				}
			}
		}
	}
	return isLimited, ""
}

// markHopelessLimits finds the jobs that wait for a limit which can never clear. The listing has a record for each job.
func markHopelessLimits(ctx context.Context, c client, jobs []Job, listing []record) {
	if !slices.ContainsFunc(jobs, func(job Job) bool { return job.Obstacle == ForLimit }) {
		return
	}
	table, _ := queryQueues(ctx, c) // without it, no limit is known to be hopeless
	for i, listed := range listing {
		job := &jobs[i]
		wanted := demand{user: c.User, queue: listed.get("queue"), resources: listed.withPrefix("Resource_List."), said: job.Reason}
		_, passedAlone := table.weighLimits(runLimits, wanted)
		if job.Obstacle == ForLimit && passedAlone != "" {
			job.Obstacle = ForNothing
			job.Reason += "; " + passedAlone
		}
	}
}

var pbsFamilyQueueFull = anyOf(`Maximum number of jobs`, `would exceed`)

// weighRefusal turns a refusal into the warning for a full queue, if it is by a limit that other jobs are filling.
func weighRefusal(ctx context.Context, c client, refusal error, job demand) error {
	if !isRefusal(refusal) || !pbsFamilyQueueFull.MatchString(refusal.Error()) {
		return refusal
	}
	job.user = c.User
	job.said = refusal.Error()
	table, _ := queryQueues(ctx, c) // without it, the refusal stands
	if job.queue == "" {
		job.queue = table.defaultName
	}
	isLimited, passedAlone := table.weighLimits(submitLimits, job)
	if isLimited && passedAlone == "" {
		return queueFull(refusal)
	}
	return refusal
}
