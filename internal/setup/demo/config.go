package demo

import (
	"net/netip"
	"slices"
)

const loginName = "login.practice.test"

// site is what the config is written from.
type site struct {
	Listen, DNS, Portal   string
	Scratch, Mount, Queue string
	Logins                []netip.AddrPort
	Lasting, HasGPUs      bool
}

// Addresses are those behind the login name.
func (s site) Addresses() (addresses []netip.Addr) {
	for _, login := range s.Logins {
		addresses = append(addresses, login.Addr())
	}
	return slices.Compact(addresses)
}

const configTemplate = `# The practice cluster. A real config looks the same, without resolver.
state_dir: state
listen: {{printf "%q" .Listen}}
vantage: demo

clusters:
  practice:
    login:
      host: ` + loginName + `.
      port: {{(index .Logins 0).Port}}
      resolver: {{.DNS}}
{{- if eq (len .Addresses) 1}}
      addresses: [{{range $i, $login := .Logins}}{{if $i}}, {{end}}"{{$login}}"{{end}}]
{{- end}}
      user: canary
      key: id_ed25519
      known_hosts: known_hosts
    batch: local

checks:
  dns:
    kind: dns
    query: ` + loginName + `
    servers: [{{.DNS}}]
    expect: [{{range $i, $address := .Addresses}}{{if $i}}, {{end}}{{$address}}{{end}}]
    every: 2s
  login: {kind: ssh, every: 3s, timeout: 2s}
  batch: {kind: job, queue: {{.Queue}}, every: 5s, timeout: 5s, needs: [login]}
  scratch:
    kind: storage
    from: login
    path: {{printf "%q" .Scratch}}
    mount: {{printf "%q" .Mount}}
    every: 5s
    needs: [login]
  scratch-job:
    kind: storage
    from: compute
    path: {{printf "%q" .Scratch}}
    mount: {{printf "%q" .Mount}}
    every: 8s
    timeout: 5s
    needs: [login]
  fabric:
    kind: fabric
    size: 8MiB
    every: 8s
    timeout: 10s
    needs: [login]
    limits: {bandwidth: {warn_below: 1MB/s}}
  portal: {kind: http, url: "http://{{.Portal}}/", body: Welcome, every: 2s}
  port: {kind: tcp, targets: ["{{.Portal}}"], every: 2s}
{{- if .HasGPUs}}
  gpu: {kind: gpu, count: 4, every: 8s, timeout: 5s, needs: [login]}
{{- end}}
{{- if .Lasting}}
  soak: {kind: soak, for: 2m, every: 10s, needs: [login]}
{{- end}}

public:
  also: {Portal: portal}
`

const terms = `name: practice-trial
duration: 2h
availability:
  login: {at_least: 99%, max_unknown: 2%, longest_outage: 1m}
  batch: {at_least: 98%, max_unknown: 2%}
`
