package main

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"hpcanary/internal/agent"
	"hpcanary/internal/lib/version"
	"hpcanary/internal/output"
	"hpcanary/internal/store"
)

// build is the JSON of hpcanary version.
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
			this := build{
				Version:  version.String(),
				Go:       runtime.Version(),
				Platform: runtime.GOOS + "/" + runtime.GOARCH,
				Protocol: agent.Protocol,
				Schema:   store.SchemaVersion(),
			}
			return printDocument(format, this, func(output.Screen) {
				fmt.Printf("hpcanary %s (%s, %s, agent protocol %d, schema %d)\n",
					this.Version, this.Go, this.Platform, this.Protocol, this.Schema)
			})
		},
	}
	formatFlag(command, &format)
	return command
}
