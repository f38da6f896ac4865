package config

import (
	"fmt"
	"strings"
	"testing"

	"hpcanary/internal/lib/yamlfile"
)

func read(t *testing.T, listen, text string) (*Outputs, error) {
	t.Helper()
	file, err := yamlfile.Parse("c.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	settings := readOutputs(file.Root, listen, []labelledCheck{{Name: "login"}, {"disk", []Label{{"team", "storage"}, {"tier", "1"}}}, {"tape", []Label{{"team", "storage"}}}})
	settings.RejectUnreadable()
	return settings, file.Err()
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
		"alerts: {h: {kind: slack}}":                                               "url is missing",
		"alerts: {h: {kind: slak, url: x}}":                                        "did you mean slack",
		"alerts: {h: {kind: webhook, url: 'https://u:s3cret@a.invalid/'}}":         "does not belong in the config",
		"alerts: {h: {kind: webhook, url: 'a.invalid/s3cret'}}":                    "not an http or https URL",
		"alerts: {h: {kind: webhook, url_env: NOT_A_URL}}":                         "not an http or https URL",
		"alerts: {h: {kind: webhook, url: ['http://a.test/1', 'http://a.test/']}}": "a.test is there twice",
		"outputs: {graphite: {address: a.invalid, prefix: 'a b'}}":                 "not a path",
		"outputs: {grafite: {}}":                                                   "did you mean graphite",
		"web: {cert: a.pem}":                                                       "key is missing",
		"public: {also: {Portal: []}}":                                             "the list is empty",
	} {
		if _, err := read(t, "127.0.0.1:9470", text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("%s: want %q, got %v", text, want, err)
		}
	}
}

func TestListeningBeyondLoopbackNeedsProtectionOrAWord(t *testing.T) {
	for listen, isLocal := range map[string]bool{"127.0.0.1:1": true, "[::1]:1": true, "localhost:1": true, ":1": false, "0.0.0.0:1": false, "[::]:1": false, "mon1:1": false} {
		for text, suffices := range map[string]bool{"web: {}": false, "web: {user: u, password_env: PATH}": false, "web: {unprotected: true}": true} {
			if _, err := read(t, listen, text); (err == nil) != (isLocal || suffices) {
				t.Errorf("%s with %s: %v", listen, text, err)
			}
		}
	}
}

func TestRoutes(t *testing.T) {
	for route, want := range map[string]string{
		"": "[login disk tape]", "checks: login": "[login]", "labels: {team: storage}": "[disk tape]", "labels: {team: storage, tier: 1}": "[disk]", "checks: login, labels: {tier: 1}": "[login disk]",
	} {
		if settings, err := read(t, "127.0.0.1:1", "alerts: {h: {kind: webhook, url: 'http://a.invalid', "+route+"}}"); err != nil || fmt.Sprint(settings.Receivers[0].Checks) != want {
			t.Errorf("%s: %+v, %v", route, settings.Receivers, err)
		}
	}
}
