package config

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"
	"strings"

	"hpcanary/internal/lib/yamlfile"
)

// Web is how the page and the other routes are served.
type Web struct {
	Title, Notice string
	// URL is where people reach the page, without a last slash.
	URL string
	// Cert and Key are files, and both are set or neither.
	Cert, Key string
	Account
	// IsLocal means that only this host can connect.
	IsLocal bool
}

func (s *Outputs) readWeb(root *yamlfile.Section, listen string) {
	section := root.Section("web")
	host, _, _ := net.SplitHostPort(listen) // it has been parsed
	ip, _ := netip.ParseAddr(host)
	web := Web{
		Title: yamlfile.Value(section, "title", yamlfile.Text, ""), Notice: yamlfile.Value(section, "notice", yamlfile.Text, ""),
		URL:  strings.TrimRight(yamlfile.Value(section, "url", parseOpenURL, ""), "/"),
		Cert: yamlfile.Value(section, "cert", section.LocalPath, ""), Key: yamlfile.Value(section, "key", section.LocalPath, ""),
		Account: s.readAccount(section), IsLocal: ip.IsLoopback() || strings.EqualFold(host, "localhost"),
	}
	if section.Has("cert") || section.Has("key") {
		section.Require("cert", "server.pem")
		section.Require("key", "server.key")
	}
	if web.Cert != "" && web.Key != "" {
		s.needs = append(s.needs, need{section, "cert", func() error { _, err := web.Certificate(); return err }})
	}
	if strings.Contains(web.User, ":") {
		section.Reject("user", "a browser cannot send a name with a colon; choose another")
	}
	if !yamlfile.Value(section, "unprotected", yamlfile.Bool, false) && !web.IsLocal && (!section.Has("cert") || !section.Has("user")) {
		root.Reject("listen", "other hosts can reach "+listen+", and the page shows accounts, hosts and errors; "+
			"under web, set cert, key, user and password_file, or else unprotected: true")
	}
	section.Finish()
	s.Web = web
}

// Certificate reads the files afresh, so that a renewal needs no restart.
func (w Web) Certificate() (*tls.Certificate, error) {
	pair, err := tls.LoadX509KeyPair(w.Cert, w.Key)
	if err != nil {
		return nil, fmt.Errorf("%w; name a certificate and its key, in PEM form", err)
	}
	return &pair, nil
}

// Public is the view for a cluster's users.
type Public struct {
	Title, Notice string
	// Folder, if set, is where it is written as files.
	Folder string
	// Open means that it is served without the password.
	Open bool
	// Rows are shown below the four answers.
	Rows []PublicRow
}

// PublicRow is up when all of its checks are.
type PublicRow struct {
	Title  string
	Checks []string
}

func (s *Outputs) readPublic(section *yamlfile.Section, checks []labelledCheck) {
	s.Public = Public{
		Title: yamlfile.Value(section, "title", yamlfile.Text, ""), Notice: yamlfile.Value(section, "notice", yamlfile.Text, ""),
		Folder: yamlfile.Value(section, "folder", section.LocalPath, ""), Open: yamlfile.Value(section, "open", yamlfile.Bool, false),
	}
	rows := section.Section("also")
	for _, title := range rows.Keys() {
		s.Public.Rows = append(s.Public.Rows, PublicRow{title, yamlfile.NonEmptyList(rows, title, parseCheck(checks))})
	}
	section.Finish()
}
