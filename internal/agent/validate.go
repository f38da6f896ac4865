package agent

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/lib/hostlist"
)

// The bounds of any request, whatever the site allows.
const (
	MaxNodes        = 100_000
	MaxSought       = 256
	MaxTasks        = 32
	MaxStorageBytes = 1 << 30
	MaxFabricBytes  = 1 << 30
	MaxSoakMemory   = 1 << 44
	MaxSoak         = 30 * 24 * time.Hour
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
		tokens, err = []string{r.Submit.Token}, r.Submit.validate()
	case r.Follow != nil:
		if tokens = []string{r.Follow.Token}; r.Follow.Offset < 0 {
			err = errors.New("a proof has no offset below 0")
		}
	case r.Survey != nil:
		for _, ticket := range r.Survey.Sought {
			if tokens = append(tokens, strings.TrimPrefix(ticket.Name, batch.NamePrefix)); !jobID.MatchString(ticket.ID) {
				err = fmt.Errorf("%q is not a job's id", ticket.ID)
			}
		}
		if len(tokens) > MaxSought {
			err = fmt.Errorf("a survey seeks at most %d jobs", MaxSought)
		}
	case r.Remove != nil:
		tokens = r.Remove.Tokens
	case r.Measure != nil:
		if err = r.Measure.validate(1); r.Measure.Fabric != nil || r.Measure.Soak != nil {
			err = errors.New("a fabric test or a soak needs a job")
		}
	}
	if i := slices.IndexFunc(tokens, func(token string) bool { return !tokenPattern.MatchString(token) }); i >= 0 {
		return fmt.Errorf("%q is not a job's token", tokens[i])
	}
	r.Site.Workdir = expandHome(r.Site.Workdir)
	return errors.Join(err, validatePath(r.Site.Workdir))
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
		err = cmp.Or(err, j.Tasks[i].validate(j.Nodes))
	}
	return err
}

// jobID starts with a digit, so that no client takes it for an option.
var jobID = regexp.MustCompile(`^(\d[\w.@-]*)?$`)

// nodeList has no slash, with which a batch system would take it for a file's name.
var nodeList = regexp.MustCompile(`^[\w.,\[\]-]+$`)

func validateFabric(fabric payload.Fabric, nodes int) error {
	outside := func(pair payload.Pair) bool {
		return pair[0] == pair[1] || min(pair[0], pair[1]) < 0 || max(pair[0], pair[1]) >= nodes
	}
	switch {
	case fabric.Bytes < 1 || fabric.Bytes > MaxFabricBytes || (fabric.Transport != payload.TCP && fabric.Transport != payload.MPI):
		return errors.New("a fabric test needs a transport, and sends at most 1GiB")
	case len(fabric.Pairs) > nodes*payload.MostRounds || slices.ContainsFunc(fabric.Pairs, outside) || len(payload.Rounds(fabric.Pairs)) > payload.MostRounds:
		return fmt.Errorf("a fabric test pairs the job's own nodes, in at most %d rounds", payload.MostRounds)
	}
	return nil
}

func (t *Task) validate(nodes int) error {
	switch {
	case howMany(t.Storage != nil, t.Fabric != nil, t.Lookup != nil, t.Command != nil, t.Soak != nil, t.Inventory) != 1 || t.Limit <= 0:
		return errors.New("a task needs a time limit and one payload")
	case t.Fabric != nil:
		return validateFabric(*t.Fabric, nodes)
	case t.Lookup != nil && !slices.Contains(payload.RecordTypes(), t.Lookup.Type):
		return fmt.Errorf("%q is not a record type", t.Lookup.Type)
	case t.Storage != nil:
		return validateStorage(t.Storage)
	case t.Soak != nil:
		return validateSoak(t.Soak, nodes)
	}
	return nil
}

func validateStorage(storage *payload.Storage) error {
	storage.Path, storage.Mount = expandHome(storage.Path), expandHome(storage.Mount)
	if size := storage.Bytes; size <= 0 || size > MaxStorageBytes || size%payload.StorageBlock != 0 {
		return fmt.Errorf("%d bytes is not a size for a storage test", size)
	}
	return validatePath(storage.Path)
}

func validateSoak(soak *payload.Soak, nodes int) (err error) {
	if soak.For <= 0 || soak.For > MaxSoak || soak.CPUs < payload.AllCPUs || soak.Memory < 0 || soak.Memory > MaxSoakMemory || len(soak.Mounts) > MaxTasks {
		return errors.New("a soak's length, load or number of mounts is out of range")
	}
	if soak.Exchange != nil {
		err = validateFabric(*soak.Exchange, nodes)
	}
	for i := range soak.Mounts {
		err = cmp.Or(err, validateStorage(&soak.Mounts[i]))
	}
	return err
}

func validatePath(path string) error {
	if !filepath.IsAbs(path) || filepath.Clean(path) != path || strings.ContainsAny(path, "\x00\n") {
		return fmt.Errorf("%q is not a plain absolute path, without .. in it", path)
	}
	return nil
}

func howMany(conditions ...bool) (count int) {
	for _, holds := range conditions {
		if holds {
			count++
		}
	}
	return count
}
