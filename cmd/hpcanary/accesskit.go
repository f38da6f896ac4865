package main

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/spf13/cobra"

	"hpcanary/internal/agent"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
	"hpcanary/internal/output"
	"hpcanary/internal/setup/accesskit"
)

type kitOptions struct {
	accesskit.Request
	folder string
	format format
}

func accessKitCommand(file *configFile) *cobra.Command {
	var options kitOptions
	command := &cobra.Command{
		Use:   "access-kit --from ADDRESS",
		Short: "Write the set-up of a restricted test account",
		Long: `Write, from the config, all that a site needs to give hpcanary an account whose key
can run these checks and nothing else, with a request for its security officer.`,
		Example: `  hpcanary access-kit --from 192.0.2.10
  hpcanary access-kit --from 192.0.2.0/28 --max-nodes 64 --max-time 6h --reservation maint`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return writeAccessKit(command.Context(), file, options)
		},
	}
	flags := command.Flags()
	flags.StringSliceVar(&options.From, "from", nil, "the `ADDRESS` or network that the cluster sees the prober at; may be repeated")
	flags.StringSliceVar(&options.JumpFrom, "jump-from", nil, "the `ADDRESS` that the first jump host sees the prober at; may be repeated")
	flags.StringSliceVar(&options.Reservations, "reservation", nil, "also allow the reservation `NAME`; may be repeated")
	parsedFlag(command, &options.MaxNodes, yamlfile.Int(1, agent.MaxNodes), "max-nodes", "",
		"N", "allow jobs this wide, beyond what the checks need")
	parsedFlag(command, &options.MaxTime, units.ParseDuration, "max-time", "",
		"TIME", "allow jobs this long")
	parsedFlag(command, &options.MaxJobs, yamlfile.Int(1, 100_000), "max-jobs", "",
		"N", "allow this many jobs at once")
	parsedFlag(command, &options.JobsPerHour, yamlfile.Int(1, 1_000_000), "jobs-per-hour", "",
		"N", "allow this many jobs an hour")
	parsedFlag(command, &options.AgentPath, accesskit.ParsePath, "agent", "",
		"PATH", "where the site installs hpcanary (default: the config's agent, or /usr/local/bin/hpcanary)")
	parsedFlag(command, &options.PolicyPath, accesskit.ParsePath, "policy", "/etc/hpcanary/policy.yaml",
		"PATH", "where the site installs the policy")
	flags.StringVar(&options.Cluster, "cluster", "", "the cluster's `NAME`, if there are several")
	flags.StringVar(&options.KeyFile, "public-key", "", "the key's .pub `FILE`, if the config names no one key")
	flags.StringVar(&options.folder, "out", "access-kit", "the `FOLDER` to write")
	formatFlag(command, &options.format)
	return command
}

type writtenKit struct {
	Folder string           `json:"folder"`
	Files  []accesskit.File `json:"files"`
}

func writeAccessKit(ctx context.Context, file *configFile, options kitOptions) error {
	plan, err := file.plan()
	if err != nil {
		return err
	}
	kit, cluster, err := options.Prepare(ctx, plan)
	if err != nil {
		return err
	}
	files, err := kit.Write(options.folder)
	if err != nil {
		return err
	}
	return printDocument(options.format, writtenKit{Folder: options.folder, Files: files}, func(screen output.Screen) {
		var rows [][]string
		for _, written := range files {
			rows = append(rows, []string{filepath.Join(options.folder, written.Name), written.Purpose})
		}
		screen.Table([]string{"WROTE", "WHICH IS"}, rows)
		if len(kit.Jumps) > 0 && kit.Jumps[0].From == nil {
			fmt.Println("\nThe jump host will take the key from any address. To tie it to the prober's, add --jump-from.")
		}
		if cluster.Agent != kit.AgentPath {
			fmt.Printf("\nOnce it is installed, add this to the cluster %s in the config:\n  agent: %s\n", cluster.Name, kit.AgentPath)
		}
	})
}
