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
	element := yamlfile.Value(section, "via", func(name string) (*config.Element, error) { return findElement(check.Cluster, name) }, nil)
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
	if gate, known := ce.Find(element.Kind); known {
		for _, arg := range job.Args {
			if err := gate.CheckArg(arg); err != nil {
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

// checkElement only warns of a proxy or token that is missing or expired: another program renews those.
func checkElement(element *config.Element) {
	section := element.Section
	if _, err := credential.ReadAuthorities(element.CA); element.CA != "" && err != nil {
		section.Reject("ca", err.Error())
	}
	gate, _ := ce.Find(element.Kind)
	for _, client := range gate.Clients {
		if _, err := exec.LookPath(filepath.Join(element.Tools, client)); err != nil {
			section.Reject("tools", client+" is not in "+cmp.Or(element.Tools, "PATH")+"; install HTCondor's client tools, and name their folder as tools")
			break
		}
	}
	keys := []string{"cert", "proxy", "token_file"}
	at := slices.IndexFunc(keys, section.Has)
	if at < 0 || element.Cert+element.TokenFile == "" {
		return
	}
	switch found, err := (credential.Files{Cert: element.Cert, Key: element.Key, Token: element.TokenFile}).Current(); {
	case found == nil && keys[at] == "cert":
		section.Reject(keys[at], err.Error())
	case err != nil:
		section.Warn(keys[at], err.Error())
	case found.Warning(time.Now()) != "":
		section.Warn(keys[at], found.Warning(time.Now()))
	}
}

// Twins pairs each check through a compute element with those that run its payload directly.
func (p *Plan) Twins() health.Twins {
	payloadOf := func(job *agent.Job) string {
		tasks := slices.Clone(job.Tasks)
		for i := range tasks {
			tasks[i].Limit = 0
		}
		text, _ := json.Marshal(tasks) // it holds only strings and numbers
		return string(text)
	}
	twins := health.Twins{}
	for _, through := range p.Checks {
		for _, direct := range p.Checks {
			a, b := through.Usage.Job, direct.Usage.Job
			if through.Usage.Via != "" && direct.Usage.Via == "" && b != nil && direct.Cluster == through.Cluster && b.Reservation == "" && payloadOf(a) == payloadOf(b) {
				twins[through.Name] = append(twins[through.Name], health.Twin{Check: direct.Name, SameQueue: a.Queue == b.Queue})
			}
		}
	}
	return twins
}
