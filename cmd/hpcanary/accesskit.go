package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"hpcanary/config"
	"hpcanary/internal/agent"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/output"
	"hpcanary/internal/setup/accesskit"
	"hpcanary/probes"
)

type kitOptions struct {
	accesskit.Options
	cluster, keyFile, out string
	format                format
}

// These paths go into sshd's files unquoted.
var parseKitPath = yamlfile.Matching(regexp.MustCompile(`^(/[\w+-][\w.+-]*)+$`), "an absolute path of letters, digits and _.+-, outside the account's home")

func accessKitCommand(file *configFile) *cobra.Command {
	var options kitOptions
	command := &cobra.Command{
		Use:   "access-kit --from ADDRESS",
		Short: "Write the set-up of a restricted test account",
		Long: `Write, from the config, all that a site needs to give hpcanary an account whose key
can run these checks and nothing else, with a request for its security officer.`,
		Example: "  hpcanary access-kit --from 192.0.2.10\n  hpcanary access-kit --from 192.0.2.0/28 --max-nodes 64 --max-time 6h --reservation maint",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			plan, err := file.plan()
			if err != nil {
				return err
			}
			return writeAccessKit(plan, options)
		},
	}
	flags := command.Flags()
	flags.StringSliceVar(&options.From, "from", nil, "the `ADDRESS` or network that the cluster sees the prober at; may be repeated")
	flags.StringSliceVar(&options.Reservations, "reservation", nil, "also allow the reservation `NAME`; may be repeated")
	parsedFlag(command, &options.MaxNodes, "max-nodes", "N", "", yamlfile.Int(1, agent.MaxNodes), "allow jobs this wide, beyond what the checks need")
	parsedFlag(command, &options.MaxTime, "max-time", "TIME", "", units.ParseDuration, "allow jobs this long")
	parsedFlag(command, &options.MaxJobs, "max-jobs", "N", "", yamlfile.Int(1, 100_000), "allow this many jobs at once")
	parsedFlag(command, &options.JobsPerHour, "jobs-per-hour", "N", "", yamlfile.Int(1, 1_000_000), "allow this many jobs an hour")
	parsedFlag(command, &options.AgentPath, "agent", "PATH", "", parseKitPath, "where the site installs hpcanary (default: the config's agent, or /usr/local/bin/hpcanary)")
	parsedFlag(command, &options.PolicyPath, "policy", "PATH", "/etc/hpcanary/policy.yaml", parseKitPath, "where the site installs the policy")
	flags.StringVar(&options.cluster, "cluster", "", "the cluster's `NAME`, if there are several")
	flags.StringVar(&options.keyFile, "public-key", "", "the key's .pub `FILE`, if the config names no one key")
	flags.StringVar(&options.out, "out", "access-kit", "the `FOLDER` to write")
	formatFlag(command, &options.format)
	return command
}

func writeAccessKit(plan *probes.Plan, options kitOptions) error {
	cluster, err := chooseCluster(plan.Config, options.cluster)
	if err != nil {
		return err
	}
	if err := options.complete(plan, cluster); err != nil {
		return err
	}
	files, err := accesskit.New(plan, cluster, options.Options).Write(options.out)
	if err != nil {
		return err
	}
	if options.format == formatJSON {
		return output.WriteJSON(os.Stdout, struct {
			Folder string           `json:"folder"`
			Files  []accesskit.File `json:"files"`
		}{options.out, files})
	}
	var rows [][]string
	for _, file := range files {
		rows = append(rows, []string{filepath.Join(options.out, file.Name), file.Purpose})
	}
	stdoutScreen().Table([]string{"WROTE", "WHICH IS"}, rows)
	if cluster.Agent != options.AgentPath {
		fmt.Printf("\nOnce it is installed, add this to the cluster %s in the config:\n  agent: %s\n", cluster.Name, options.AgentPath)
	}
	return nil
}

func chooseCluster(settings *config.Config, name string) (*config.Cluster, error) {
	clusters := slices.DeleteFunc(slices.Clone(settings.Clusters), func(cluster *config.Cluster) bool { return cluster.Login == nil })
	var names []string
	for _, cluster := range clusters {
		names = append(names, cluster.Name)
		if cluster.Name == name || (name == "" && len(clusters) == 1) {
			return cluster, nil
		}
	}
	switch {
	case len(clusters) == 0:
		return nil, errors.New("no cluster in the config has a login; add one, with the account and its key")
	case name == "":
		return nil, errors.New("there are several clusters; name one with --cluster: " + strings.Join(names, ", "))
	}
	return nil, requireKnown("cluster with a login", []string{name}, names)
}

var publicKeyLine = regexp.MustCompile(`^(?:ssh|ecdsa|sk)-[\w@.-]+ [A-Za-z0-9+/=]+`)

func (o *kitOptions) complete(plan *probes.Plan, cluster *config.Cluster) (err error) {
	if len(o.From) == 0 {
		return errors.New("--from is missing; give the address that the cluster sees this prober at, as in --from 192.0.2.10")
	}
	for i, text := range o.From {
		o.From[i], err = parseSource(strings.TrimSpace(text))
		if err != nil {
			return err
		}
	}
	for _, name := range o.Reservations {
		if _, err := config.ParseBatchName(name); err != nil {
			return fmt.Errorf("--reservation: %w", err)
		}
	}
	o.AgentPath, err = parseKitPath(cmp.Or(o.AgentPath, cluster.Agent, "/usr/local/bin/hpcanary"))
	if err != nil {
		return fmt.Errorf("the agent's path: %w; give another with --agent", err)
	}
	if o.keyFile == "" {
		var known bool
		o.PublicKey, known = plan.Access[cluster].PublicKey()
		if !known {
			return errors.New("the public key cannot be told from the config; give its .pub file with --public-key")
		}
		return nil
	}
	text, err := os.ReadFile(o.keyFile)
	o.PublicKey = string(publicKeyLine.Find(text))
	if o.PublicKey == "" {
		return errors.Join(errors.New(o.keyFile+" is not a public key; name the .pub file"), err)
	}
	return nil
}

func parseSource(text string) (string, error) {
	if ip, err := netip.ParseAddr(text); err == nil && ip.Zone() == "" {
		return ip.Unmap().String(), nil
	}
	network, err := netip.ParsePrefix(text)
	if err != nil || network != network.Masked() || network.Bits() == 0 {
		return "", fmt.Errorf("--from %q is neither an address nor the prober's network; write it as in 192.0.2.10 or 192.0.2.0/28", text)
	}
	return network.String(), nil
}
