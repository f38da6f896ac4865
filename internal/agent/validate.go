package agent

import (
	"errors"
	"fmt"
	"regexp"

	"hpcanary/internal/agent/payload"
	"hpcanary/internal/lib/hostlist"
)

// The bounds of any request, whatever the site allows.
const (
	MaxNodes  = 100_000
	MaxSought = 256
	MaxTasks  = 32
)

var (
	// jobIDPattern wants a digit first, so that no client takes the id for an option. An id may be empty.
	jobIDPattern = regexp.MustCompile(`^(\d[\w.@-]*)?$`)
	// nodeListPattern allows no slash, with which a batch system would take the list for a file's name.
	nodeListPattern = regexp.MustCompile(`^[\w.,\[\]-]+$`)
)

// validate refuses what no prober would send. It also expands a ~ in the workdir.
func (r *Request) validate() error {
	if r.operations() > 1 || r.Limit <= 0 {
		return errors.New("a request needs a time limit and at most one operation")
	}
	// Tokens become the names of files and jobs.
	for _, token := range r.tokens() {
		if !tokenPattern.MatchString(token) {
			return fmt.Errorf("%q is not a job's token", token)
		}
	}
	r.Site.Workdir = payload.ExpandHome(r.Site.Workdir)
	return errors.Join(r.validateOperation(), payload.ValidatePath(r.Site.Workdir))
}

// operations counts the operations that the request names.
func (r *Request) operations() int {
	return countTrue(
		r.Discover, r.Tidy, r.Vitals, r.Ready,
		r.Submit != nil, r.Follow != nil, r.Survey != nil, r.Remove != nil, r.Measure != nil, r.Records != nil,
	)
}

// tokens lists the tokens of the jobs that the request is about.
func (r *Request) tokens() []string {
	switch {
	case r.Submit != nil:
		return []string{r.Submit.Token}
	case r.Follow != nil:
		return []string{r.Follow.Token}
	case r.Remove != nil:
		return r.Remove.Tokens
	case r.Survey != nil:
		var tokens []string
		for _, ticket := range r.Survey.Sought {
			tokens = append(tokens, tokenOf(ticket.Name))
		}
		return tokens
	}
	return nil
}

func (r *Request) validateOperation() error {
	switch {
	case r.Submit != nil:
		return r.Submit.validate()
	case r.Follow != nil && r.Follow.Offset < 0:
		return errors.New("a proof has no offset below 0")
	case r.Survey != nil:
		return r.Survey.validate()
	case r.Records != nil:
		return validateQuery(*r.Records)
	case r.Measure != nil:
		return r.Measure.Validate(payload.Where{})
	}
	return nil
}

func (s Survey) validate() error {
	if len(s.Sought) > MaxSought {
		return fmt.Errorf("a survey seeks at most %d jobs", MaxSought)
	}
	var err error
	for _, ticket := range s.Sought {
		if !jobIDPattern.MatchString(ticket.ID) {
			err = fmt.Errorf("%q is not a job's id", ticket.ID)
		}
	}
	return err
}

func (j *Job) validate() error {
	if j.Nodes < 1 || j.Nodes > MaxNodes || j.Walltime <= 0 {
		return errors.New("a job needs a number of nodes and a walltime")
	}
	if j.NodeList != "" && !isNodeList(j.NodeList, j.Nodes) {
		return fmt.Errorf("%q is not a list of the job's %d nodes", j.NodeList, j.Nodes)
	}
	if j.Parallel != "" && (j.SlotsPerNode < 1 || j.SlotsPerNode > MaxNodes) {
		return errors.New("a parallel environment needs its slots on each node")
	}
	if j.GPUs.Count != 0 && (!j.UsesGPUs() || !j.GPUs.IsPlainRequest()) {
		return errors.New("a job asks for GPUs only to test them, and by a plain name")
	}
	if len(j.Tasks) > MaxTasks {
		return fmt.Errorf("a job has at most %d tasks", MaxTasks)
	}
	for _, task := range j.Tasks {
		if err := task.Validate(payload.Where{JobNodes: j.Nodes}); err != nil {
			return err
		}
	}
	return nil
}

// isNodeList reports whether the text is a host list of exactly that many nodes.
func isNodeList(text string, nodes int) bool {
	names, err := hostlist.Expand(text)
	return err == nil && len(names) == nodes && nodeListPattern.MatchString(text)
}

func countTrue(conditions ...bool) int {
	count := 0
	for _, holds := range conditions {
		if holds {
			count++
		}
	}
	return count
}
