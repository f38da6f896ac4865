package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"hpcanary/config"
	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/output"
	"hpcanary/internal/remote"
	"hpcanary/internal/setup/initconfig"
	"hpcanary/results"
)

var parseFingerprint = yamlfile.Matching(
	regexp.MustCompile(`^SHA256:[A-Za-z0-9+/]{43}$`),
	"a fingerprint as ssh-keygen -l prints it: SHA256: and 43 characters",
)

func initCommand(file *configFile) *cobra.Command {
	var options initconfig.Options
	var format format
	command := &cobra.Command{
		Use:   "init [USER@]HOST",
		Short: "Look at a cluster, and write a first config for it",
		Long: `Log in as your own ssh would, find the login addresses, batch system, queues, account,
shared file systems and fabric, try each check once, and write ./hpcanary.yaml.
It copies the agent into the account's ~/.hpcanary, and runs a few jobs of seconds.

It overwrites nothing. An unknown host key is shown and must be confirmed; without
a terminal, name its fingerprint with --host-key.
The exit status is 0 if all that it wrote passes, 1 if it wrote a config of which
something does not yet, and 3 if it wrote none.`,
		Example: `  hpcanary init canary@login.example.org
  hpcanary init hawk --queue short --account ops --config hawk.yaml
  hpcanary init canary@login.example.org --host-key SHA256:FINGERPRINT --no-jobs`,
		RunE: func(_ *cobra.Command, args []string) (err error) {
			if len(args) != 1 {
				return errors.New("init takes the cluster's login, as in hpcanary init canary@login.example.org")
			}
			if _, err := parseExistingFile(options.Key); options.Key != "" && options.Renew == "" && err != nil {
				return fmt.Errorf("--key: %w", err)
			}
			options.To, err = remote.ParseDestination(args[0])
			if err != nil {
				return err
			}
			return writeFirstConfig(file.path, options, format)
		},
	}
	addInitFlags(command, &options)
	formatFlag(command, &format)
	return command
}

func addInitFlags(command *cobra.Command, options *initconfig.Options) {
	flags := command.Flags()
	flags.StringSliceVar(&options.HostKeys, "host-key", nil, "trust an unknown host key with this `FINGERPRINT`; may be repeated")
	parsedFlag(command, &options.Key, filepath.Abs, "key", "",
		"FILE", "log in with this private key only")
	flags.StringVar(&options.Renew, "renew", "", "run this `COMMAND` whenever the key or its certificate is missing or near its end")
	parsedFlag(command, &options.SSHConfig, parseExistingFile, "ssh-config", "",
		"FILE", "read this in place of ssh's usual config")
	flags.BoolVar(&options.SystemSSH, "system-ssh", false, "log in through the ssh program, as Kerberos needs")
	parsedFlag(command, &options.Cluster, yamlfile.Name, "cluster", "",
		"NAME", "what to call the cluster (default: after the host)")
	systems := slices.DeleteFunc(batch.Names(), func(name string) bool { return name == "local" })
	parsedFlag(command, &options.Batch, yamlfile.OneOf(systems...), "batch", "",
		strings.Join(systems, "|"), "the batch system, where the clients of several are installed")
	flags.StringVar(&options.Agent, "agent", "", "use the hpcanary at this `PATH` on the cluster, and copy nothing there")
	parsedFlag(command, &options.Queue, config.ParseBatchName, "queue", "",
		"NAME", "run jobs in this queue")
	parsedFlag(command, &options.Account, config.ParseBatchName, "account", "",
		"NAME", "charge jobs to this account")
	flags.StringVar(&options.Workdir, "workdir", "", "a `FOLDER` that login and compute nodes share (default ~/.hpcanary)")
	flags.StringVar(&options.SetupLine, "setup", "", "a shell `LINE` that puts the batch commands on PATH")
	parsedFlag(command, &options.StateDir, filepath.Abs, "state-dir", "",
		"FOLDER", "where results will be kept (default ~/.local/state/hpcanary)")
	parsedFlag(command, &options.Wait, units.ParseDuration, "wait", "1m",
		"TIME", "how long to wait for each job")
	flags.BoolVar(&options.NoJobs, "no-jobs", false, "submit nothing, and write the checks that need a job untried")
	flags.BoolVar(&options.RetryLogin, "retry-login", false, "log in even during a back-off")
}

func parseExistingFile(text string) (string, error) {
	if _, err := os.Stat(text); err != nil {
		return "", err
	}
	return filepath.Abs(text)
}

// writeFirstConfig takes the value of --config, which is empty for the usual file.
func writeFirstConfig(named string, options initconfig.Options, format format) (err error) {
	for _, fingerprint := range options.HostKeys {
		if _, err := parseFingerprint(fingerprint); err != nil {
			return fmt.Errorf("--host-key: %w", err)
		}
	}
	options.Path, err = filepath.Abs(cmp.Or(named, "hpcanary.yaml"))
	if err != nil {
		return err
	}
	ctx, cancel := interruptible(os.Stderr)
	defer cancel()
	options.Log = quietLog(os.Stderr)
	options.Progress = func(doing string) { fmt.Fprintln(os.Stderr, doing) }
	options.Confirm = func(stranger remote.UnknownHostKey) error { return confirmHostKey(ctx, stranger) }
	outcome, err := initconfig.Write(ctx, options)
	if err != nil {
		return errors.New(plaintext.Line(err.Error(), 1500)) // it may hold the cluster's words
	}
	err = printDocument(format, outcome, func(screen output.Screen) { printFirstConfig(screen, outcome, named) })
	if err != nil || outcome.Status == results.Pass {
		return err
	}
	return exitStatus(results.Warn)
}

// confirmHostKey asks the person at the terminal. Without a terminal, it refuses the key.
func confirmHostKey(ctx context.Context, stranger remote.UnknownHostKey) error {
	peer := strings.TrimPrefix(stranger.Peer, "the jump host ")
	shown := fmt.Sprintf("%s is not in known_hosts. At %s it shows the %s key %s", stranger.Name, peer, stranger.Type, stranger.Fingerprint)
	if !output.IsTerminal(os.Stdin) {
		return fmt.Errorf("%s; check that with the site, and then add --host-key %s", shown, stranger.Fingerprint)
	}
	fmt.Fprintf(os.Stderr, "%s\nCheck it against the one that the site publishes. Type yes, or paste the site's fingerprint: ", shown)
	typed := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n') // the end of input counts as a no
		typed <- strings.TrimSpace(line)
	}()
	select {
	case answer := <-typed:
		if strings.EqualFold(answer, "yes") || answer == stranger.Fingerprint {
			return nil
		}
	case <-ctx.Done():
	}
	return errors.New("the host key was not confirmed, so nothing was written")
}

// printClusterFacts shows what init has found out about the cluster.
func printClusterFacts(screen output.Screen, outcome initconfig.Outcome) {
	facts := outcome.Facts
	var queues, mounts []string
	for _, queue := range facts.Queues {
		queues = append(queues, fmt.Sprintf("%s (%s)", queue.Name, plaintext.Plural(queue.Nodes, "node")))
	}
	for _, mount := range facts.Mounts {
		mounts = append(mounts, fmt.Sprintf("%s (%s)", mount.Point, mount.FSType))
	}
	list := func(label, ifNone string, items ...string) {
		screen.Fact(label, cmp.Or(strings.Join(items, ", "), ifNone))
	}
	list("Logins", "", facts.Addresses...)
	list("Platform", "", facts.Platform)
	list("Batch", "none found", facts.Batch)
	if facts.Batch != "" {
		list("Queues", "none found", queues...)
		list("Account", "none named, so the site's default", facts.Account)
	}
	list("Shared", "no file system found", mounts...)
	list("Fabric", "no InfiniBand on the login node", facts.Ports...)
}

// printFirstConfig takes the value of --config, so that the commands which it suggests name the same file.
func printFirstConfig(screen output.Screen, outcome initconfig.Outcome, named string) {
	fmt.Println()
	printClusterFacts(screen, outcome)
	fmt.Println()
	for _, tried := range outcome.Checks {
		screen.Step(tried.Status, tried.Check, tried.Message)
		if tried.LeftOut {
			screen.Aside("It was a guess, and is only a comment in the config. If it should pass, this is a fault to look into.")
		}
	}
	fmt.Println()
	for _, note := range outcome.Notes {
		screen.Fact("Note", note)
	}
	flag := ""
	if named != "" {
		flag = " --config " + process.Quote(named)
	}
	for _, path := range outcome.Files {
		screen.Fact("Wrote", path)
	}
	next := "hpcanary validate%[1]s shows what it will cost, and hpcanary run%[1]s starts it."
	if outcome.Status != results.Pass {
		next = "hpcanary doctor%[1]s finds a mistake in the set-up, and hpcanary probe%[1]s shows a fault of the cluster."
	}
	screen.Fact("Next", fmt.Sprintf(next, flag))
}
