package agent

import (
	"encoding"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/agent/payload"
	"hpcanary/results"
)

// wireFields lists the fields of a type's JSON as "PATH KIND", with "optional" after one that is left out when it is empty.
func wireFields(path string, of reflect.Type) (fields []string) {
	for field := range of.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("json"), ",")
		kind := field.Type
		lists := ""
		for kind.Kind() == reflect.Pointer || (kind.Kind() == reflect.Slice && !isOpaque(kind)) {
			if kind.Kind() == reflect.Slice {
				lists += "[]"
			}
			kind = kind.Elem()
		}
		switch {
		case name == "-" || !field.IsExported():
			continue
		case field.Anonymous:
			fields = append(fields, wireFields(path, kind)...)
			continue
		}
		line := path + "." + name + " " + lists + kind.Kind().String()
		if options != "" {
			line += " optional"
		}
		fields = append(fields, line)
		if kind.Kind() == reflect.Struct && !isOpaque(kind) {
			fields = append(fields, wireFields(path+"."+name, kind)...)
		}
	}
	return fields
}

// isOpaque is true of a type whose JSON is promised elsewhere.
func isOpaque(kind reflect.Type) bool {
	return kind == reflect.TypeFor[results.Result]() ||
		kind.Implements(reflect.TypeFor[json.Marshaler]()) ||
		kind.Implements(reflect.TypeFor[encoding.TextMarshaler]())
}

// Sites install an agent and keep it for years, so the fields of a protocol stay, and new ones are optional.
func TestTheProtocolKeepsItsFields(t *testing.T) {
	text, err := os.ReadFile("testdata/protocol-1.txt")
	if err != nil || Protocol != 1 {
		t.Fatalf("list the fields of protocol %d in testdata: %v", Protocol, err)
	}
	promised := strings.Split(strings.TrimSpace(string(text)), "\n")
	fields := slices.Concat(
		wireFields("request", reflect.TypeFor[Request]()),
		wireFields("reply", reflect.TypeFor[Reply]()),
		wireFields("report", reflect.TypeFor[Report]()),
		wireFields("beat", reflect.TypeFor[payload.Heartbeat]()),
	)
	for _, field := range promised {
		if !slices.Contains(fields, field) {
			t.Errorf("gone or changed: %s", field)
		}
	}
	for _, field := range fields {
		if !slices.Contains(promised, field) && !strings.HasSuffix(field, " optional") {
			t.Errorf("new, and sent to agents that do not know it: %s", field)
		}
	}
}

func TestAnOrderFromANewerProberIsRefusedNotHalfDone(t *testing.T) {
	job := Job{
		Token:   sampleToken,
		Request: batch.Request{Nodes: 1, Walltime: time.Minute},
		Tasks:   []payload.Task{{Limit: time.Minute, Inventory: true}},
	}
	order, _ := json.Marshal(taskOrder{Protocol: Protocol, Job: job})
	expect := func(old, changed, want string) {
		t.Helper()
		folder := t.TempDir()
		changedOrder := strings.Replace(string(order), old, changed, 1)
		if err := writePrivate(filepath.Join(folder, orderFile), changedOrder); err != nil {
			t.Fatal(err)
		}
		var out strings.Builder
		err := RunTasks(folder, 0, "c1", &out)
		reports := ReadProof(sampleToken, out.String()).Reports
		if err != nil || len(reports) != 1 {
			t.Fatalf("want one report, got %q, %v", out.String(), err)
		}
		finding := fmt.Sprint(reports[0].Results[0].Finding)
		if !regexp.MustCompile(want).MatchString(finding) {
			t.Errorf("want %q, got %q", want, out.String())
		}
	}
	expect("", "", "pass")
	expect(`"inventory"`, `"stricter":true,"inventory"`, "unknown agent .*stricter.*install the same version")
	expect(`"protocol":1`, `"protocol":2`, "unknown agent .*speaks protocol 2")
}
