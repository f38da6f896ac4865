package config

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/netip"
	"strings"

	"hpcanary/internal/lib/yamlfile"
)

// Web says how the page and the other routes are served.
type Web struct {
	Title, Notice string
	// URL is where people reach the page. It does not end in a slash.
	URL string
	// Cert and Key are files. Both are set, or neither.
	Cert, Key string
	Account
	// IsLocal means that only this host can connect.
	IsLocal bool
}

func readWeb(root *yamlfile.Section, listen string, secrets *Secrets) Web {
	section := root.Section("web")
	web := Web{
		Title:   yamlfile.Value(section, "title", yamlfile.Text, ""),
		Notice:  yamlfile.Value(section, "notice", yamlfile.Text, ""),
		URL:     yamlfile.Value(section, "url", parsePlainURL, ""),
		Cert:    yamlfile.Value(section, "cert", section.LocalPath, ""),
		Key:     yamlfile.Value(section, "key", section.LocalPath, ""),
		Account: secrets.ReadAccount(section),
		IsLocal: isLoopback(listen),
	}
	web.URL = strings.TrimRight(web.URL, "/")
	if section.Has("cert") || section.Has("key") {
		section.Require("cert", "server.pem")
		section.Require("key", "server.key")
	}
	if web.Cert != "" && web.Key != "" {
		secrets.tryLater(section, "cert", func() error {
			_, err := web.Certificate()
			return err
		})
	}
	if strings.Contains(web.User, ":") {
		section.Reject("user", "a browser cannot send a name with a colon; choose another")
	}
	mayBeUnprotected := yamlfile.Value(section, "unprotected", yamlfile.Bool, false)
	isProtected := section.Has("cert") && section.Has("user")
	if !web.IsLocal && !isProtected && !mayBeUnprotected {
		root.Reject("listen", "other hosts can reach "+listen+", and the page shows accounts, hosts and errors; "+
			"under web, set cert, key, user and password_file, or else unprotected: true")
	}
	section.Finish()
	return web
}

// isLoopback takes an address that parseListen has accepted.
func isLoopback(listen string) bool {
	host, _, _ := net.SplitHostPort(listen)
	ip, _ := netip.ParseAddr(host) // a name gives the zero address, which is no loopback
	return ip.IsLoopback() || strings.EqualFold(host, "localhost")
}

// Certificate reads the files afresh, so that a renewal needs no restart.
func (w Web) Certificate() (*tls.Certificate, error) {
	pair, err := tls.LoadX509KeyPair(w.Cert, w.Key)
	if err != nil {
		return nil, fmt.Errorf("%w; name a certificate and its key, in PEM form", err)
	}
	return &pair, nil
}

// Public holds the settings of the status page for a cluster's users.
type Public struct {
	Title, Notice string
	// Folder, if set, is where the page is written as files.
	Folder string
	// Open means that the page is served without the password.
	Open bool
	// Rows are shown below the answers to the users' four questions.
	Rows []PublicRow
}

// PublicRow is a further row of the public page. It is up when all of its checks are.
type PublicRow struct {
	Title  string
	Checks []string
}

func readPublic(section *yamlfile.Section, checks []*Check) Public {
	public := Public{
		Title:  yamlfile.Value(section, "title", yamlfile.Text, ""),
		Notice: yamlfile.Value(section, "notice", yamlfile.Text, ""),
		Folder: yamlfile.Value(section, "folder", section.LocalPath, ""),
		Open:   yamlfile.Value(section, "open", yamlfile.Bool, false),
	}
	rows := section.Section("also")
	for _, title := range rows.Keys() {
		names := yamlfile.NonEmptyList(rows, title, checkNameParser(checks))
		public.Rows = append(public.Rows, PublicRow{Title: title, Checks: names})
	}
	section.Finish()
	return public
}
