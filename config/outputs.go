package config

import (
	"crypto/tls"
	"fmt"

	"hpcanary/internal/lib/credential"
	"hpcanary/internal/lib/yamlfile"
)

// This file holds the settings of all that the daemon serves and sends, and the secrets that they need.

// Outputs are the config's web, public, outputs and alerts.
type Outputs struct {
	Web       Web
	Public    Public
	Pushes    Pushes
	Receivers []Receiver

	// needs are the files and variables that only sending and serving take.
	needs []need
}

type need struct {
	section *yamlfile.Section
	key     string
	try     func() error
}

// Label is a name and value that the config gives a check.
type Label struct{ Name, Value string }

// labelledCheck is what a route or the public view can know of one.
type labelledCheck struct {
	Name   string
	Labels []Label
}

// readOutputs contacts nothing, and opens no secret.
func readOutputs(root *yamlfile.Section, listen string, checks []labelledCheck) *Outputs {
	s := &Outputs{}
	s.readWeb(root, listen)
	s.readPublic(root.Section("public"), checks)
	s.readPushes(root.Section("outputs"))
	s.readReceivers(root.Section("alerts"), checks)
	return s
}

// RejectUnreadable makes a config error of each secret or certificate that cannot be had.
func (s *Outputs) RejectUnreadable() {
	for _, need := range s.needs {
		if err := need.try(); err != nil {
			need.section.Reject(need.key, err.Error())
		}
	}
}

// Trust names a file or a hashed folder of authorities. Without one, the system's are trusted.
type Trust string

func (s *Outputs) readTrust(section *yamlfile.Section) Trust {
	trust := Trust(yamlfile.Value(section, "ca", section.LocalPath, ""))
	s.needs = append(s.needs, need{section, "ca", func() error { _, err := trust.TLS(); return err }})
	return trust
}

// TLS reads the file afresh.
func (t Trust) TLS() (*tls.Config, error) {
	settings := &tls.Config{MinVersion: tls.VersionTLS12}
	if t == "" {
		return settings, nil
	}
	authorities, err := credential.ReadAuthorities(string(t))
	if err != nil {
		return nil, err
	}
	settings.RootCAs = authorities.Roots
	return settings, nil
}

func parseCheck(checks []labelledCheck) yamlfile.Parser[string] {
	return func(name string) (string, error) {
		var names []string
		for _, check := range checks {
			names = append(names, check.Name)
			if check.Name == name {
				return name, nil
			}
		}
		return "", fmt.Errorf("no check is named %q; %s", name, yamlfile.Suggest(name, names))
	}
}
