package doctor

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/lib/plaintext"
	"hpcanary/probes"
)

// route is how the jobs of some checks go in: one queue, reservation, list of args and compute element.
type route struct {
	checks []string
	// narrowest and widest are the checks that ask for the fewest and the most nodes.
	narrowest, widest *probes.Check
	// longest is the longest of their walltimes.
	longest time.Duration
	// needsAgent means that one of them runs a payload on its nodes.
	needsAgent bool
}

// routesOf groups the checks that have a job.
func routesOf(checks []*probes.Check) (routes []route) {
	for _, check := range checks {
		if check.Usage.Job == nil {
			continue
		}
		at := slices.IndexFunc(routes, func(known route) bool { return known.serves(check) })
		if at < 0 {
			at = len(routes)
			routes = append(routes, route{narrowest: check, widest: check})
		}
		routes[at].add(check)
	}
	return routes
}

func (r *route) serves(check *probes.Check) bool {
	own, other := r.narrowest.Usage, check.Usage
	isSamePlace := own.Via == other.Via && own.Job.Queue == other.Job.Queue && own.Job.Reservation == other.Job.Reservation
	return isSamePlace && slices.Equal(own.Job.Args, other.Job.Args)
}

func (r *route) add(check *probes.Check) {
	job := check.Usage.Job
	r.checks = append(r.checks, check.Name)
	r.longest = max(r.longest, job.Walltime)
	r.needsAgent = r.needsAgent || len(job.Tasks) > 0
	if job.Nodes > r.widest.Usage.Job.Nodes {
		r.widest = check
	}
	if job.Nodes < r.narrowest.Usage.Job.Nodes {
		r.narrowest = check
	}
}

// describe names the queue and the args.
func (r *route) describe() string {
	job := r.narrowest.Usage.Job
	words := append([]string{cmp.Or(job.Queue, "the default queue")}, job.Args...)
	return plaintext.Cut(strings.Join(words, " "), 200)
}
