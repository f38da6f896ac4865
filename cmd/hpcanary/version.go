package main

import (
	"fmt"
	"os"
	"runtime"

	"github.com/spf13/cobra"

	"hpcanary/internal/agent"
	"hpcanary/internal/lib/version"
	"hpcanary/internal/output"
	"hpcanary/internal/store"
)

type build struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
	Protocol int    `json:"agent_protocol"`
	Schema   int    `json:"schema"`
}

func versionCommand() *cobra.Command {
	var format format
	command := &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: "  hpcanary version\n  hpcanary version --format json",
		Args:    cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			this := build{version.String(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH, agent.Protocol, store.SchemaVersion()}
			if format == formatJSON {
				return output.WriteJSON(os.Stdout, this)
			}
			fmt.Printf("hpcanary %s (%s, %s, agent protocol %d, schema %d)\n", this.Version, this.Go, this.Platform, this.Protocol, this.Schema)
			return nil
		},
	}
	formatFlag(command, &format)
	return command
}
