package config

import (
	"strings"
	"testing"

	"hpcanary/internal/lib/yamlfile"
)

// The keys under alerts are tested in package alert, which has the kinds of receiver.

// outputsError reads the text, opens the secrets that it names, and returns all the problems.
func outputsError(t *testing.T, listen, text string) error {
	t.Helper()
	file, err := yamlfile.Parse("c.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	outputs := readOutputs(file.Root, listen, []*Check{{Name: "login"}})
	outputs.RejectUnreadable()
	return file.Err()
}

func TestMistakesInOutputsAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"outputs: {graphite: {address: a.invalid, prefix: 'a b'}}": "not a path",
		"outputs: {grafite: {}}":                                   "did you mean graphite",
		"web: {cert: a.pem}":                                       "key is missing",
		"public: {also: {Portal: []}}":                             "the list is empty",
	} {
		err := outputsError(t, "127.0.0.1:9470", text)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: want %q, got %v", text, want, err)
		}
	}
}

func TestListeningBeyondLoopbackNeedsProtectionOrConsent(t *testing.T) {
	isLocal := map[string]bool{
		"127.0.0.1:1": true,
		"[::1]:1":     true,
		"localhost:1": true,
		":1":          false,
		"0.0.0.0:1":   false,
		"[::]:1":      false,
		"mon1:1":      false,
	}
	suffices := map[string]bool{
		"web: {}":                            false,
		"web: {user: u, password_env: PATH}": false,
		"web: {unprotected: true}":           true,
	}
	for listen := range isLocal {
		for text := range suffices {
			err := outputsError(t, listen, text)
			wantValid := isLocal[listen] || suffices[text]
			if (err == nil) != wantValid {
				t.Errorf("%s with %s: %v", listen, text, err)
			}
		}
	}
}
