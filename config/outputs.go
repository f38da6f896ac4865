package config

import "hpcanary/internal/lib/yamlfile"

// Outputs are the settings of all that the daemon serves and sends: the config's web, public, outputs and alerts.
type Outputs struct {
	Web       Web
	Public    Public
	Pushes    Pushes
	Receivers []Receiver

	secrets Secrets
}

// readOutputs contacts nothing, and opens no secret.
func readOutputs(root *yamlfile.Section, listen string, checks []*Check) *Outputs {
	outputs := &Outputs{}
	outputs.Web = readWeb(root, listen, &outputs.secrets)
	outputs.Public = readPublic(root.Section("public"), checks)
	outputs.Pushes = readPushes(root.Section("outputs"), &outputs.secrets)
	eachNamed(root.Section("alerts"), func(name string, section *yamlfile.Section) {
		outputs.readReceivers(name, section, checks)
	})
	return outputs
}

// RejectUnreadable opens each secret and certificate that the outputs name, and records a config error for any that cannot be read.
func (o *Outputs) RejectUnreadable() {
	for _, secret := range o.secrets.named {
		if err := secret.try(); err != nil {
			secret.section.Reject(secret.key, err.Error())
		}
	}
}
