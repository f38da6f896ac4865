package config_test

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"hpcanary/config"
	"hpcanary/internal/lib/yamlfile"
	_ "hpcanary/internal/output/alert" // it registers the kinds of receiver
	"hpcanary/internal/trial"
	"hpcanary/probes"
)

// settings are what a loader made of a file.
type settings struct {
	// fields has every exported field that was filled in.
	fields string
	// written is a digest of the values that differ from those that the loader falls back on.
	// It covers the settings that only a probe's own code holds.
	written string
}

type loader func(text string) (settings, error)

// configLoader reads no key and contacts nothing.
func configLoader(t *testing.T) loader {
	t.Helper()
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_STATE_HOME", "")
	path := filepath.Join(t.TempDir(), "c.yaml")
	return func(text string) (settings, error) {
		err := os.WriteFile(path, []byte(text), 0o600)
		if err != nil {
			return settings{}, err
		}
		plan, err := probes.Read(path)
		if err != nil {
			return settings{}, err
		}
		return settings{fields: describe(reflect.ValueOf(plan)), written: plan.Config.File.Root.Digest()}, nil
	}
}

func loadTerms(text string) (settings, error) {
	terms, err := trial.ReadTerms("terms.yaml", []byte(text))
	if err != nil {
		return settings{}, err
	}
	terms.Text = ""
	rules := terms.ApplyTo(config.DefaultRules())
	return settings{fields: describe(reflect.ValueOf(terms)) + describe(reflect.ValueOf(rules))}, nil
}

// describe prints a value in depth. It leaves out functions, and the fields that say how the file was written.
// Samples is one of those: it is set if a job's quorum is left out, and the reference says what that changes.
func describe(value reflect.Value) string {
	var parts []string
	switch value.Kind() {
	case reflect.Func, reflect.Invalid:
	case reflect.Pointer, reflect.Interface:
		return describe(value.Elem())
	case reflect.Struct:
		for field, content := range value.Fields() {
			isSource := field.Type == reflect.TypeFor[*yamlfile.File]() || field.Name == "Digest" || field.Name == "Samples"
			if field.IsExported() && !isSource {
				parts = append(parts, field.Name+":"+describe(content))
			}
		}
	case reflect.Slice:
		for _, item := range value.Seq2() {
			parts = append(parts, describe(item))
		}
	default:
		return fmt.Sprint(value)
	}
	return "{" + strings.Join(parts, " ") + "}"
}
