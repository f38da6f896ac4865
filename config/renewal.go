package config

import (
	"slices"
	"time"

	"hpcanary/internal/lib/credential"
	"hpcanary/internal/lib/units"
	"hpcanary/internal/lib/yamlfile"
)

// DefaultRenewTimeout is how long a renew command may take.
const DefaultRenewTimeout = 30 * time.Second

// ReadRenewal reads the key renew, and gives nil without it. The files are those of the credential, and may be empty.
func ReadRenewal(parent *yamlfile.Section, files ...string) (renewal *credential.Renewal) {
	files = slices.Compact(slices.DeleteFunc(files, func(path string) bool { return path == "" }))
	for _, section := range parent.Sections("renew", "command") {
		section.Require("command", "/usr/local/bin/fetch-certificate")
		switch {
		case renewal != nil:
			section.Reject("", "there is one command; join them with &&")
		case len(files) == 0:
			section.Reject("", "it has no file to renew; name the key, certificate or token that the command writes")
		default:
			folder, _ := section.LocalPath(".") // it has nothing to expand
			renewal = &credential.Renewal{
				Command: yamlfile.Value(section, "command", yamlfile.Text, ""),
				Timeout: yamlfile.Value(section, "timeout", units.ParseDuration, DefaultRenewTimeout),
				Folder:  folder,
				Files:   files,
			}
			section.Finish()
		}
	}
	return renewal
}
