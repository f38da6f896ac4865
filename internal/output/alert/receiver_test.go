package alert

import (
	"fmt"
	"strings"
	"testing"

	"hpcanary/config"
	"hpcanary/internal/lib/yamlfile"
)

const labelledChecks = `state_dir: .
checks:
  login: {}
  disk: {labels: {team: storage, tier: 1}}
  tape: {labels: {team: storage}}
`

// readReceivers takes the config's key alerts, and opens the secrets that it names.
func readReceivers(t *testing.T, alerts string) ([]config.Receiver, error) {
	t.Helper()
	file, err := yamlfile.Parse("c.yaml", []byte(labelledChecks+alerts))
	if err != nil {
		t.Fatal(err)
	}
	outputs := config.Read(file).Outputs
	outputs.RejectUnreadable()
	return outputs.Receivers, file.Err()
}

func TestMistakesAreNamedAndNoSecretIsRepeated(t *testing.T) {
	t.Setenv("NOT_A_URL", "s3cret")
	const mail = "alerts: {m: {kind: email, server: mail.invalid, from: a@b.test, to: c@d.test, "
	for text, want := range map[string]string{
		mail + "user: u, password: s3cret}}":                                       "use password_file: FILE or password_env",
		mail + "user: u, password_env: s3cret}}":                                   "variable is not set",
		mail + "user: u, password_env: 's3cret!'}}":                                "not the name of a variable",
		mail + "user: u, password_file: s3cret}}":                                  "cannot be read",
		mail + "user: u}}":                                                         "it has no password",
		mail + "user: u, password_env: HOME, tls: none}}":                          "in the clear",
		mail + "checks: logn}}":                                                    "did you mean login",
		mail + "labels: {team: net}}}":                                             "nothing would be sent",
		mail + "ca: /dev/null}}":                                                   "holds no readable certificate",
		mail + "url: 'http://a.invalid'}}":                                         "alerts.m.url: unknown key",
		"alerts: {h: {kind: slack}}":                                               "url is missing",
		"alerts: {h: {kind: slak, url: x}}":                                        "did you mean slack",
		"alerts: {h: {kind: webhook, url: 'https://u:s3cret@a.invalid/'}}":         "does not belong in the config",
		"alerts: {h: {kind: webhook, url: 'a.invalid/s3cret'}}":                    "not an http or https URL",
		"alerts: {h: {kind: webhook, url_env: NOT_A_URL}}":                         "not an http or https URL",
		"alerts: {h: {kind: webhook, url: ['http://a.test/1', 'http://a.test/']}}": "a.test is there twice",
	} {
		_, err := readReceivers(t, text)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%s: want %q, got %v", text, want, err)
		}
	}
}

func TestRoutes(t *testing.T) {
	for route, want := range map[string]string{
		"":                                 "[login disk tape]",
		"checks: login":                    "[login]",
		"labels: {team: storage}":          "[disk tape]",
		"labels: {team: storage, tier: 1}": "[disk]",
		"checks: login, labels: {tier: 1}": "[login disk]",
	} {
		receivers, err := readReceivers(t, "alerts: {h: {kind: webhook, url: 'http://a.invalid', "+route+"}}")
		if err != nil || fmt.Sprint(receivers[0].Checks) != want {
			t.Errorf("%s: %+v, %v", route, receivers, err)
		}
	}
}

// A receiver's alerts are stored under its name, so a name that changed would page again for all that is open.
func TestEachKindKeepsItsNames(t *testing.T) {
	t.Setenv("CHAT_URL", "https://chat.invalid/s3cret")
	receivers, err := readReceivers(t, `alerts:
  m: {kind: email, server: m.invalid, from: a@b.test, to: ["Ops <c@d.test>", e@d.test]}
  w: {kind: webhook, url: "https://w.invalid/s3cret"}
  s: {kind: slack, url_env: CHAT_URL}
  a: {kind: alertmanager, url: "http://a.invalid:9093"}`)
	const want = "[m to c@d.test m to e@d.test w to w.invalid s a to a.invalid:9093]"
	if err != nil || fmt.Sprint(receivers) != want {
		t.Errorf("got %v, %v", receivers, err)
	}
}

// FuzzReceivers only reads, and sends nothing.
func FuzzReceivers(f *testing.F) {
	f.Add(`alerts:
  m: {kind: email, server: "m.invalid:465", from: "A <a@b.invalid>", to: [c@d.invalid], labels: {team: storage}}
  h: {kind: alertmanager, url: ["http://a.invalid", "http://b.invalid"], checks: login}`)
	f.Fuzz(func(t *testing.T, text string) {
		file, err := yamlfile.Parse("c.yaml", []byte(labelledChecks+text))
		if err != nil {
			return
		}
		receivers := config.Read(file).Outputs.Receivers
		if file.Err() != nil {
			return
		}
		for _, to := range receivers {
			section := file.Root.Section("alerts").Section(to.Name)
			hasAddress := to.Place != "" || section.Has("url_file") || section.Has("url_env")
			if len(to.Checks) == 0 || !hasAddress {
				t.Errorf("nothing could reach %+v", to)
			}
		}
	})
}
