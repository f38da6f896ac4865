// Package demo is a practice cluster on loopback. Its servers are small stand-ins;
// what probes them is the real thing.
package demo

import (
	"bytes"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"text/template"
	"time"

	"hpcanary/internal/agent/payload"
)

// Fault is something that can be broken on purpose.
type Fault string

const (
	loginDown        Fault = "login-down"
	loginHang        Fault = "login-hang"
	hostKey          Fault = "hostkey"
	keyRefused       Fault = "key-refused"
	noLogin          Fault = "nologin"
	dnsServFail      Fault = "dns-servfail"
	dnsDropped       Fault = "dns-dropped"
	scratchUnmounted Fault = "scratch-unmounted"
	gpuLost          Fault = "gpu-lost"
	badQueue         Fault = "bad-queue"
	portalDown       Fault = "portal-down"
)

// FaultStory is a fault and what it stands for.
type FaultStory struct {
	Name  Fault
	Story string
}

// Faults lists what can be broken.
func Faults() []FaultStory {
	return []FaultStory{
		{Name: loginDown, Story: "the second login node's sshd is down"},
		{Name: loginHang, Story: "the second login node accepts connections and says nothing"},
		{Name: hostKey, Story: "the second login node has a new host key"},
		{Name: keyRefused, Story: "no login node takes our key"},
		{Name: noLogin, Story: "logins are closed for maintenance"},
		{Name: dnsServFail, Story: "the DNS server has lost its zone"},
		{Name: dnsDropped, Story: "an address has dropped out of the login name"},
		{Name: scratchUnmounted, Story: "scratch is a bare folder where a mount should be"},
		{Name: gpuLost, Story: "one GPU of four has fallen off the bus"},
		{Name: badQueue, Story: "the canary asks for a queue that does not exist"},
		{Name: portalDown, Story: "the portal answers with an error"},
	}
}

// Settings are the choices that a demo offers.
type Settings struct {
	Fault  Fault
	Listen string
	// Lasting adds a check whose job stays, which a single probe should not wait for.
	Lasting bool
}

// Cluster is a running practice cluster.
type Cluster struct {
	// Config is the path of a config that probes it, and Terms that of a trial for it.
	Config, Terms string
	// Story says what was broken, on a line of its own, if anything was.
	Story string

	fault   Fault
	dir     string
	servers []io.Closer
}

// Start brings the cluster up in a new temporary folder.
func Start(settings Settings) (*Cluster, error) {
	dir, err := os.MkdirTemp("", "hpcanary-demo-")
	if err != nil {
		return nil, err
	}
	cluster := &Cluster{
		Config: filepath.Join(dir, "hpcanary.yaml"),
		Terms:  filepath.Join(dir, "terms.yaml"),
		fault:  settings.Fault,
		dir:    dir,
	}
	for _, fault := range Faults() {
		if fault.Name == settings.Fault {
			cluster.Story = "Broken on purpose: " + fault.Story + ".\n"
		}
	}
	site, err := cluster.startServers(settings)
	if err == nil {
		err = cluster.writeConfig(site)
	}
	if err != nil {
		cluster.Close()
		return nil, err
	}
	return cluster, nil
}

// startServers makes the cluster's folders and starts its servers. It returns what the config must say about them.
func (c *Cluster) startServers(settings Settings) (made site, err error) {
	made = site{Listen: settings.Listen, Scratch: filepath.Join(c.dir, "scratch"), Queue: "local", Lasting: settings.Lasting}
	for _, folder := range []string{filepath.Join(c.dir, "home"), made.Scratch} {
		err = os.Mkdir(folder, 0o700)
		if err != nil {
			return made, err
		}
	}
	made.Logins, err = c.startLoginNodes()
	if err != nil {
		return made, err
	}
	made.DNS, err = c.startDNS(made.Addresses())
	if err != nil {
		return made, err
	}
	made.Portal, err = c.startPortal()
	if err != nil {
		return made, err
	}
	made.Mount, err = payload.MountPoint(made.Scratch)
	if err != nil {
		return made, err
	}
	if c.fault == scratchUnmounted {
		made.Mount = made.Scratch
	}
	if c.fault == badQueue {
		made.Queue = "standard"
	}
	if made.Listen == "" {
		made.Listen = usualAddressIfFree()
	}
	if c.fault == gpuLost {
		made.HasGPUs = true
		err = c.writeLostGPUTool()
	}
	return made, err
}

// writeConfig writes the config, and the terms of a trial.
func (c *Cluster) writeConfig(site site) error {
	parsed := template.Must(template.New("config").Parse(configTemplate))
	var config bytes.Buffer
	err := parsed.Execute(&config, site)
	if err != nil {
		return err
	}
	err = os.WriteFile(c.Config, config.Bytes(), 0o600)
	if err != nil {
		return err
	}
	return os.WriteFile(c.Terms, []byte(terms), 0o600)
}

// Close stops the servers and removes the folder.
func (c *Cluster) Close() {
	for _, server := range slices.Backward(c.servers) {
		_ = server.Close() // the process is about to end
	}
	// An agent on its way out may still be writing there.
	for range 10 {
		err := os.RemoveAll(c.dir)
		if err == nil {
			return
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func usualAddressIfFree() string {
	const usual = "127.0.0.1:9470"
	listener, err := net.Listen("tcp", usual)
	if err == nil {
		err = listener.Close()
	}
	if err != nil {
		return "127.0.0.1:0"
	}
	return usual
}
