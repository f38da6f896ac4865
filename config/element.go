package config

import (
	"context"
	"errors"
	"strings"

	"hpcanary/internal/lib/address"
	"hpcanary/internal/lib/credential"
	"hpcanary/internal/lib/yamlfile"
)

// Element is a grid compute element in front of a cluster. Its paths are absolute.
type Element struct {
	Name string
	// Kind is a name from elementKinds.
	Kind string
	// Address is ARC's URL, or HOST:PORT of HTCondor's collector.
	Address string
	// Schedd is the name of HTCondor's schedd.
	Schedd string
	// Tools, if set, is the folder that holds HTCondor's clients.
	Tools string
	// The credential is either Cert with Key, or TokenFile. For a grid proxy, Cert and Key name the same file.
	Cert, Key, TokenFile string
	// Renewal, if set, writes them.
	Renewal *credential.Renewal
	// CA is a PEM file or a hashed folder.
	CA string
	// Agent is the path of an agent that is installed on the nodes, or empty if jobs bring their own.
	Agent string
	// Section lets other packages report a problem at its line in the file.
	Section *yamlfile.Section
}

// Endpoint identifies the service, whatever the config calls it.
func (e *Element) Endpoint() string { return strings.TrimSpace(e.Address + " " + e.Schedd) }

// Credential names its files.
func (e *Element) Credential() credential.Files {
	return credential.Files{Cert: e.Cert, Key: e.Key, Token: e.TokenFile}
}

// Renew runs its command if its credential is missing or near its end.
func (e *Element) Renew(ctx context.Context) (warning string, _ error) {
	return e.Renewal.Ensure(ctx, e.Credential().End)
}

// elementKinds holds every kind of compute element, with the function that reads its keys. Package ce has their clients.
var elementKinds = []struct {
	name string
	read func(*Element, *yamlfile.Section)
}{
	{"arc", (*Element).readARC},
	{"htcondor", (*Element).readHTCondor},
}

func elementKindNames() []string {
	names := make([]string, len(elementKinds))
	for i, kind := range elementKinds {
		names[i] = kind.name
	}
	return names
}

func (c *Cluster) readElement(name string, section *yamlfile.Section) *Element {
	section.Require("kind", "arc")
	element := &Element{
		Name:      name,
		Section:   section,
		Kind:      yamlfile.Value(section, "kind", yamlfile.OneOf(elementKindNames()...), ""),
		TokenFile: yamlfile.Value(section, "token_file", section.LocalPath, ""),
		CA:        yamlfile.Value(section, "ca", section.LocalPath, ""),
		Agent:     yamlfile.Value(section, "agent", parseAgent, c.Agent),
	}
	// Without its kind there is no telling which of its keys are wrong, so then none is reported.
	for _, kind := range elementKinds {
		if kind.name == element.Kind {
			kind.read(element, section)
			element.Renewal = ReadRenewal(section, element.TokenFile, element.Cert, element.Key)
			section.Finish()
		}
	}
	return element
}

func (e *Element) readARC(section *yamlfile.Section) {
	section.Require("url", "https://ce1.example.org/arex")
	e.Address = yamlfile.Value(section, "url", parseARCURL, "")
	proxy := yamlfile.Value(section, "proxy", section.LocalPath, "")
	e.Cert = yamlfile.Value(section, "cert", section.LocalPath, proxy)
	e.Key = yamlfile.Value(section, "key", section.LocalPath, e.Cert)
	var given []string
	for _, key := range []string{"cert", "proxy", "token_file"} {
		if section.Has(key) {
			given = append(given, key)
		}
	}
	switch {
	case len(given) == 0:
		section.Reject("", "it has no credential; add cert and key, or proxy, or token_file")
	case len(given) > 1:
		section.Reject(given[1], given[0]+" is set too, and either could hide a fault of the other; "+
			"keep one, and list the element again for the other")
	case section.Has("key") && given[0] != "cert":
		section.Reject("key", "it belongs with cert; remove it")
	}
}

// parseARCURL gives the service's root, which is /arex unless the text names another.
func parseARCURL(text string) (string, error) {
	if !strings.Contains(text, "://") {
		text = "https://" + text
	}
	parsed, err := address.ParseURL(text)
	isPlainHTTPS := err == nil && parsed.Scheme == "https" && parsed.User == nil
	if !isPlainHTTPS || strings.ContainsAny(text, "?# ") {
		return "", errors.New("it is not the https address of an ARC CE; write it as in https://ce1.example.org/arex")
	}
	root, _, _ := strings.Cut(parsed.EscapedPath()+"/", "/rest/")
	root = strings.TrimRight(root, "/")
	if root == "" {
		root = "/arex"
	}
	return "https://" + strings.ToLower(parsed.Host) + root, nil
}

func (e *Element) readHTCondor(section *yamlfile.Section) {
	const collectorPort = 9619
	section.Require("host", "ce2.example.org")
	section.Require("token_file", "/run/hpcanary/token")
	parseHost := func(text string) (address.Endpoint, error) { return address.Parse(text, collectorPort) }
	collector := yamlfile.Value(section, "host", parseHost, address.Endpoint{})
	e.Address = collector.String()
	e.Schedd = yamlfile.Value(section, "schedd", ParseBatchName, collector.Host)
	e.Tools = yamlfile.Value(section, "tools", section.LocalPath, "")
}
