// Package demo is a practice cluster on loopback. Its servers are small stand-ins;
// what probes them is the real thing.
package demo

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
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
		{loginDown, "the second login node's sshd is down"},
		{loginHang, "the second login node accepts connections and says nothing"},
		{hostKey, "the second login node has a new host key"},
		{keyRefused, "no login node takes our key"},
		{noLogin, "logins are closed for maintenance"},
		{dnsServFail, "the DNS server has lost its zone"},
		{dnsDropped, "an address has dropped out of the login name"},
		{scratchUnmounted, "scratch is a bare folder where a mount should be"},
		{badQueue, "the canary asks for a queue that does not exist"},
		{portalDown, "the portal answers with an error"},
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
func Start(settings Settings) (_ *Cluster, err error) {
	dir, err := os.MkdirTemp("", "hpcanary-demo-")
	if err != nil {
		return nil, err
	}
	cluster := &Cluster{Config: filepath.Join(dir, "hpcanary.yaml"), Terms: filepath.Join(dir, "terms.yaml"), fault: settings.Fault, dir: dir}
	defer func() {
		if err != nil {
			cluster.Close()
		}
	}()
	for _, fault := range Faults() {
		if fault.Name == settings.Fault {
			cluster.Story = "Broken on purpose: " + fault.Story + ".\n"
		}
	}
	if err := errors.Join(os.Mkdir(filepath.Join(dir, "home"), 0o700), os.Mkdir(filepath.Join(dir, "scratch"), 0o700)); err != nil {
		return nil, err
	}
	site := site{Listen: settings.Listen, Scratch: filepath.Join(dir, "scratch"), Queue: "local", Lasting: settings.Lasting}
	site.Logins, err = cluster.startLoginNodes()
	if err != nil {
		return nil, err
	}
	site.DNS, err = cluster.startDNS(site.Addresses())
	if err != nil {
		return nil, err
	}
	site.Portal, err = cluster.startPortal()
	if err != nil {
		return nil, err
	}
	site.Mount, err = payload.MountPoint(site.Scratch)
	if err != nil {
		return nil, err
	}
	if cluster.fault == scratchUnmounted {
		site.Mount = site.Scratch
	}
	if cluster.fault == badQueue {
		site.Queue = "standard"
	}
	if site.Listen == "" {
		site.Listen = usualAddressIfFree()
	}
	var config strings.Builder
	if err := template.Must(template.New("config").Parse(configTemplate)).Execute(&config, site); err != nil {
		return nil, err
	}
	return cluster, errors.Join(os.WriteFile(cluster.Config, []byte(config.String()), 0o600), os.WriteFile(cluster.Terms, []byte(terms), 0o600))
}

// Close stops the servers and removes the folder.
func (c *Cluster) Close() {
	for _, server := range slices.Backward(c.servers) {
		_ = server.Close() // the process is about to end
	}
	// An agent on its way out may still be writing there.
	for try := 0; os.RemoveAll(c.dir) != nil && try < 10; try++ {
		time.Sleep(100 * time.Millisecond)
	}
}

func usualAddressIfFree() string {
	const usual = "127.0.0.1:9470"
	listener, err := net.Listen("tcp", usual)
	if err != nil || listener.Close() != nil {
		return "127.0.0.1:0"
	}
	return usual
}

func (c *Cluster) startPortal() (address string, err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	server := &http.Server{ReadHeaderTimeout: 5 * time.Second, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if c.fault == portalDown {
			http.Error(w, "The portal has lost its database.", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "Welcome to the practice cluster.")
	})}
	c.servers = append(c.servers, server)
	go server.Serve(listener) //nolint:errcheck // it ends only when it is closed
	return listener.Addr().String(), nil
}
