package accesskit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"

	"hpcanary/config"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/remote"
	"hpcanary/probes"
)

// Request is what a person gives on the command line. Prepare checks it, and takes the rest from the config.
type Request struct {
	Options
	// Cluster may be empty if only one has a login.
	Cluster string
	// KeyFile holds the public key. It may be empty if the config names exactly one key.
	KeyFile string
}

// ParsePath allows only a path that is safe in sshd's files, where it is not quoted.
var ParsePath = yamlfile.Matching(
	regexp.MustCompile(`^(/[\w+-][\w.+-]*)+$`),
	"an absolute path of letters, digits and _.+-, outside the account's home",
)

var publicKeyLine = regexp.MustCompile(`^(?:ssh|ecdsa|sk)-[\w@.-]+ [A-Za-z0-9+/=]+`)

// Prepare returns the kit, and the cluster that it is for.
func (r Request) Prepare(ctx context.Context, plan *probes.Plan) (Kit, *config.Cluster, error) {
	cluster, err := chooseCluster(plan.Config, r.Cluster)
	if err != nil {
		return Kit{}, nil, err
	}
	r.From, err = parseSources(r.From)
	if err != nil {
		return Kit{}, nil, err
	}
	for _, name := range r.Reservations {
		if _, err := config.ParseBatchName(name); err != nil {
			return Kit{}, nil, fmt.Errorf("--reservation: %w", err)
		}
	}
	r.AgentPath, err = ParsePath(cmp.Or(r.AgentPath, cluster.Agent, "/usr/local/bin/hpcanary"))
	if err != nil {
		return Kit{}, nil, fmt.Errorf("the agent's path: %w; give another with --agent", err)
	}
	r.PublicKey, err = findPublicKey(r.KeyFile, plan.Access[cluster])
	if err != nil {
		return Kit{}, nil, err
	}
	kit := New(plan, cluster, r.Options)
	kit.Jumps, err = r.describeJumps(ctx, cluster.Login, plan.Access[cluster])
	return kit, cluster, err
}

// describeJumps looks the login name up, since the last jump host is asked for each of its addresses.
func (r Request) describeJumps(ctx context.Context, login *config.Login, access *remote.Access) (jumps []Jump, _ error) {
	if len(login.Jumps) == 0 && len(r.JumpFrom) > 0 {
		return nil, errors.New("the login has no jump host; leave out --jump-from")
	}
	for i, host := range login.Jumps {
		jump := Jump{Host: host.Host, User: host.User, PublicKey: cmp.Or(access.JumpKey(i), r.PublicKey)}
		jump.Opens = []string{login.Hosts()[i+1].String()}
		jumps = append(jumps, jump)
	}
	if jumps == nil {
		return nil, nil
	}
	for _, text := range r.JumpFrom {
		source, err := parseSource("--jump-from", text)
		if err != nil {
			return nil, err
		}
		jumps[0].From = append(jumps[0].From, source)
	}
	var err error
	jumps[len(jumps)-1].Opens, err = access.LoginAddresses(ctx)
	return jumps, err
}

func chooseCluster(settings *config.Config, name string) (*config.Cluster, error) {
	lacksLogin := func(cluster *config.Cluster) bool { return cluster.Login == nil }
	clusters := slices.DeleteFunc(slices.Clone(settings.Clusters), lacksLogin)
	var names []string
	for _, cluster := range clusters {
		isOnlyOne := name == "" && len(clusters) == 1
		if cluster.Name == name || isOnlyOne {
			return cluster, nil
		}
		names = append(names, cluster.Name)
	}
	switch {
	case len(clusters) == 0:
		return nil, errors.New("no cluster in the config has a login; add one, with the account and its key")
	case name == "":
		return nil, errors.New("there are several clusters; name one with --cluster: " + strings.Join(names, ", "))
	}
	return nil, yamlfile.RequireKnown("cluster with a login", []string{name}, names)
}

func findPublicKey(keyFile string, access *remote.Access) (string, error) {
	if keyFile == "" {
		key, isKnown := access.PublicKey()
		if !isKnown {
			return "", errors.New("the public key cannot be told from the config; give its .pub file with --public-key")
		}
		return key, nil
	}
	text, err := os.ReadFile(keyFile)
	key := string(publicKeyLine.Find(plaintext.Decode(text)))
	if key == "" {
		return "", errors.Join(errors.New(keyFile+" is not a public key; name the .pub file"), err)
	}
	return key, nil
}

func parseSources(texts []string) (sources []string, err error) {
	if len(texts) == 0 {
		return nil, errors.New("--from is missing; give the address that the cluster sees this prober at, as in --from 192.0.2.10")
	}
	for _, text := range texts {
		source, err := parseSource("--from", text)
		if err != nil {
			return nil, err
		}
		sources = append(sources, source)
	}
	return sources, nil
}

// parseSource takes an address, or a network that is narrower than the whole internet.
func parseSource(flag, text string) (string, error) {
	text = strings.TrimSpace(text)
	ip, err := netip.ParseAddr(text)
	if err == nil && ip.Zone() == "" {
		return ip.Unmap().String(), nil
	}
	network, err := netip.ParsePrefix(text)
	if err != nil || network != network.Masked() || network.Bits() == 0 {
		return "", fmt.Errorf("%s %q is neither an address nor the prober's network; write it as in 192.0.2.10 or 192.0.2.0/28", flag, text)
	}
	return network.String(), nil
}
