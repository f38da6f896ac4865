package agent

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/lib/hostlist"
)

// The bounds of any request, whatever the site allows.
const (
	MaxNodes  = 100_000
	MaxSought = 256
	MaxTasks  = 32
)

// validate refuses what no prober would send. Tokens become file and job names.
func (r *Request) validate() error {
	if howMany(r.Discover, r.Tidy, r.Vitals, r.Ready, r.Submit != nil, r.Follow != nil, r.Survey != nil, r.Remove != nil, r.Measure != nil) > 1 || r.Limit <= 0 {
		return errors.New("a request needs a time limit and at most one operation")
	}
	var tokens []string
	var err error
	switch {
	case r.Submit != nil:
		tokens = []string{r.Submit.Token}
		err = r.Submit.validate()
	case r.Follow != nil:
		tokens = []string{r.Follow.Token}
		if r.Follow.Offset < 0 {
			err = errors.New("a proof has no offset below 0")
		}
	case r.Survey != nil:
		for _, ticket := range r.Survey.Sought {
			tokens = append(tokens, strings.TrimPrefix(ticket.Name, batch.NamePrefix))
			if !jobID.MatchString(ticket.ID) {
				err = fmt.Errorf("%q is not a job's id", ticket.ID)
			}
		}
		if len(tokens) > MaxSought {
			err = fmt.Errorf("a survey seeks at most %d jobs", MaxSought)
		}
	case r.Remove != nil:
		tokens = r.Remove.Tokens
	case r.Measure != nil:
		err = r.Measure.Validate(payload.Where{})
	}
	if i := slices.IndexFunc(tokens, func(token string) bool { return !tokenPattern.MatchString(token) }); i >= 0 {
		return fmt.Errorf("%q is not a job's token", tokens[i])
	}
	r.Site.Workdir = payload.ExpandHome(r.Site.Workdir)
	return errors.Join(err, payload.ValidatePath(r.Site.Workdir))
}

func (j *Job) validate() error {
	if j.Nodes < 1 || j.Nodes > MaxNodes || j.Walltime <= 0 {
		return errors.New("a job needs a number of nodes and a walltime")
	}
	if named, err := hostlist.Expand(j.NodeList); j.NodeList != "" && (err != nil || len(named) != j.Nodes || !nodeList.MatchString(j.NodeList)) {
		return fmt.Errorf("%q is not a list of the job's %d nodes", j.NodeList, j.Nodes)
	}
	if j.Parallel != "" && (j.SlotsPerNode < 1 || j.SlotsPerNode > MaxNodes) {
		return errors.New("a parallel environment needs its slots on each node")
	}
	if len(j.Tasks) > MaxTasks {
		return fmt.Errorf("a job has at most %d tasks", MaxTasks)
	}
	var err error
	for i := range j.Tasks {
		err = cmp.Or(err, j.Tasks[i].Validate(payload.Where{JobNodes: j.Nodes}))
	}
	return err
}

// jobID starts with a digit, so that no client takes it for an option.
var jobID = regexp.MustCompile(`^(\d[\w.@-]*)?$`)

// nodeList has no slash, with which a batch system would take it for a file's name.
var nodeList = regexp.MustCompile(`^[\w.,\[\]-]+$`)

func howMany(conditions ...bool) (count int) {
	for _, holds := range conditions {
		if holds {
			count++
		}
	}
	return count
}
