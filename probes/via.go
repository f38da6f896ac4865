package probes

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"hpcanary/config"
	"hpcanary/internal/agent"
	"hpcanary/internal/ce"
	"hpcanary/internal/health"
	"hpcanary/internal/lib/credential"
	"hpcanary/internal/lib/yamlfile"
)

// readVia finds the compute element that the check names, and rejects what cannot go through one.
func readVia(check *config.Check, job agent.Job) string {
	section := check.Section
	if !requireCluster(check) {
		return yamlfile.Value(section, "via", yamlfile.Text, "")
	}
	parseElement := func(name string) (*config.Element, error) { return findElement(check.Cluster, name) }
	element := yamlfile.Value(section, "via", parseElement, nil)
	if element == nil {
		return ""
	}
	const oneNode = "a job through a compute element has one node, which it cannot choose; "
	for _, key := range []string{"reservation", "rotate", "step", "each_node"} {
		if section.Has(key) {
			section.Reject(key, oneNode+"remove it")
		}
	}
	if job.Nodes > 1 {
		section.Reject("via", oneNode+"this check needs "+fmt.Sprint(job.Nodes)+", so run it through a login")
	}
	if kind, known := ce.Find(element.Kind); known {
		for _, arg := range job.Args {
			if err := kind.CheckArg(arg); err != nil {
				section.Reject("args", err.Error())
			}
		}
	}
	return element.Name
}

func findElement(cluster *config.Cluster, name string) (*config.Element, error) {
	var names []string
	for _, element := range cluster.Elements {
		names = append(names, element.Name)
		if element.Name == name {
			return element, nil
		}
	}
	if names == nil {
		return nil, fmt.Errorf("the cluster %s has no compute element; add one under its ce", cluster.Name)
	}
	return nil, fmt.Errorf("the cluster %s has no compute element named %q; %s", cluster.Name, name, yamlfile.Suggest(name, names))
}

// checkElement rejects a compute element whose files or clients this host lacks.
func checkElement(element *config.Element) {
	section := element.Section
	_, err := credential.ReadAuthorities(element.CA)
	if element.CA != "" && err != nil {
		section.Reject("ca", err.Error())
	}
	kind, _ := ce.Find(element.Kind)
	for _, client := range kind.Clients {
		_, err := exec.LookPath(filepath.Join(element.Tools, client))
		if err != nil {
			fix := "install " + kind.Product + "'s client tools, and name their folder as tools"
			section.Reject("tools", client+" is not in "+cmp.Or(element.Tools, "PATH")+"; "+fix)
			break
		}
	}
	checkCredential(element)
}

// checkCredential only warns of a proxy or token that is missing or expired, since another program renews those.
func checkCredential(element *config.Element) {
	section := element.Section
	keys := []string{"cert", "proxy", "token_file"}
	at := slices.IndexFunc(keys, section.Has)
	if at < 0 || element.Renewal != nil || (element.Cert == "" && element.TokenFile == "") {
		return
	}
	key := keys[at]
	found, err := element.Credential().Current()
	switch {
	case found == nil && key == "cert":
		section.Reject(key, err.Error())
	case err != nil:
		section.Warn(key, err.Error())
	case found.Warning(time.Now()) != "":
		section.Warn(key, found.Warning(time.Now()))
	}
}

// Twins pairs each check through a compute element with those that run its payload directly.
func (p *Plan) Twins() health.Twins {
	twins := health.Twins{}
	for _, through := range p.Checks {
		if through.Usage.Via == "" {
			continue
		}
		for _, direct := range p.Checks {
			if isTwin(through, direct) {
				twin := health.Twin{Check: direct.Name, SameQueue: through.Usage.Job.Queue == direct.Usage.Job.Queue}
				twins[through.Name] = append(twins[through.Name], twin)
			}
		}
	}
	return twins
}

func isTwin(through, direct *Check) bool {
	job := direct.Usage.Job
	isOrdinaryJob := job != nil && direct.Usage.Via == "" && job.Reservation == ""
	return isOrdinaryJob && direct.Cluster == through.Cluster && payloadOf(job) == payloadOf(through.Usage.Job)
}

// payloadOf is text that is the same for two jobs with the same payloads, whatever their time limits.
func payloadOf(job *agent.Job) string {
	tasks := slices.Clone(job.Tasks)
	for i := range tasks {
		tasks[i].Limit = 0
	}
	text, _ := json.Marshal(tasks) // it holds only strings and numbers
	return string(text)
}

// BlameElements says of each failure through a compute element whether the fault lies in that element's path,
// which it does if the same canary passes directly. It goes only by the states that it is given, and changes none of them.
func (p *Plan) BlameElements(states []health.State) []health.State {
	return p.Twins().Blame(states, states)
}
