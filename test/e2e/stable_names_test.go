package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"hpcanary/internal/health"
	"hpcanary/internal/output"
	"hpcanary/internal/output/web"
	"hpcanary/internal/report"
	"hpcanary/internal/status"
	"hpcanary/internal/store"
	"hpcanary/internal/trial"
	"hpcanary/test/harness"
)

// expectPromised holds names against a list, which only ever grows: a new one must be added, so that it is kept from then on.
func expectPromised(t *testing.T, name string, lines []string) {
	t.Helper()
	text, err := os.ReadFile("../../testdata/names/" + name)
	if err != nil {
		t.Fatal(err)
	}
	listed := strings.Split(strings.TrimSpace(string(text)), "\n")
	for _, line := range listed {
		if !slices.Contains(lines, line) {
			t.Errorf("promised, and gone or changed: %s", line)
		}
	}
	for _, line := range slices.Compact(slices.Sorted(slices.Values(lines))) {
		if !slices.Contains(listed, line) {
			t.Errorf("not yet in %s: %s", name, line)
		}
	}
}

// fillAll sets all that JSON could leave out.
func fillAll(value reflect.Value) {
	switch kind := value.Kind(); {
	case kind == reflect.Struct && value.Type() != reflect.TypeFor[time.Time]():
		for _, field := range value.Fields() {
			fillAll(field)
		}
	case !value.CanSet():
	case kind == reflect.Struct:
		value.Set(reflect.ValueOf(march))
	case kind == reflect.Pointer:
		value.Set(reflect.New(value.Type().Elem()))
		fillAll(value.Elem())
	case kind == reflect.Slice:
		value.Set(reflect.MakeSlice(value.Type(), 1, 1))
		fillAll(value.Index(0))
	case kind == reflect.String:
		value.SetString("NAME")
	case kind == reflect.Bool:
		value.SetBool(true)
	case value.CanInt() || value.CanFloat():
		value.Set(reflect.ValueOf(1).Convert(value.Type()))
	}
}

// keysOf lists a document's keys as "PATH KIND", to that depth.
func keysOf(t *testing.T, path string, text []byte, depth int) (keys []string) {
	t.Helper()
	var list []json.RawMessage
	var object map[string]json.RawMessage
	if !json.Valid(text) {
		t.Fatalf("%s is not JSON: %s", path, text)
	}
	text = []byte(strings.TrimSpace(string(text)))
	switch {
	case text[0] == '[' && depth > 0 && json.Unmarshal(text, &list) == nil && len(list) > 0:
		return keysOf(t, path+"[]", list[0], depth)
	case text[0] == '{' && depth > 0 && json.Unmarshal(text, &object) == nil && len(object) > 0:
		for _, key := range slices.Sorted(maps.Keys(object)) {
			keys = append(keys, keysOf(t, path+"."+key, object[key], depth-1)...)
		}
		return keys
	}
	kind, known := map[byte]string{'[': "list", '{': "object", '"': "string", 't': "bool", 'f': "bool", 'n': "null"}[text[0]]
	if !known {
		kind = "number"
	}
	return []string{path + " " + kind}
}

func keysOfType[T any](t *testing.T, name string) []string {
	t.Helper()
	var document T
	fillAll(reflect.ValueOf(&document).Elem())
	text, err := json.Marshal(document)
	if err != nil {
		t.Fatal(err)
	}
	return keysOf(t, name, text, 10)
}

func TestTheDocumentsKeepTheirKeys(t *testing.T) {
	figures := keysOfType[report.Report](t, "report")
	verdict := keysOfType[trial.Verdict](t, "accept")
	// What is a copy of something that is listed need only stay one.
	without := func(keys []string, copied, original string) []string {
		for _, key := range figures {
			if rest, found := strings.CutPrefix(key, original); found && !slices.Contains(keys, copied+rest) {
				t.Errorf("promised, and gone or changed: %s", copied+rest)
			}
		}
		return slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return strings.HasPrefix(key, copied) })
	}
	expectPromised(t, "documents.txt", slices.Concat(
		without(figures, "report.services[].", "report.checks[]."), without(verdict, "accept.availability.", "report."),
		keysOfType[output.Outcome](t, "status"), keysOfType[report.Dossier](t, "incident"), keysOfType[web.Public](t, "public"),
		keysOfType[output.DryRun](t, "probe-dry-run"), keysOfType[output.TrialPlan](t, "accept-dry-run"), keysOfType[store.Intake](t, "import"),
		keysOfType[store.Pruned](t, "summary"), keysOfType[health.Note](t, "note"), keysOfType[status.Topic](t, "answer"), keysOfType[status.Delivery](t, "output"),
	))
}

// The documents above come in wrappers, which only the program itself can show.
func TestTheRoutesTheMetricsAndTheWrappersKeepTheirNames(t *testing.T) {
	t.Parallel()
	p := harness.NewProber(t, "")
	port := harness.NewSwitchablePort(t)
	receiver := harness.NewWebhook(t)
	p.Configure(fmt.Sprintf(`web: {url: "http://mon1.invalid"}
controls: [%s]
clusters: {here: {batch: local}}
alerts: {hook: {kind: webhook, url: %s, checks: [port]}}
checks:
  nodes: {kind: nodes, every: 1000h}
  up: {kind: tcp, targets: [%[1]s], every: 1s, timeout: 1s}`, harness.Listen(t, ""), receiver.URL) + port.Check("port", ""))
	port.Broken.Store(true)
	daemon := p.StartDaemon()
	receiver.Await(t, "opened incident port")
	id := p.AwaitIncident("port")
	p.Await("nodes", "pass")
	var seen []string
	for _, route := range strings.Fields("/ /nodes /checks/port /incidents /incidents/ID /public/ /public/status.json /-/healthy /api/v1/incidents/ID") {
		daemon.Get(strings.Replace(route, "ID", id, 1))
		seen = append(seen, "route "+route)
	}
	for _, route := range strings.Fields("status?limit=1 history/port?limit=1&from=1h&to=now&origin=scheduled incidents?open=true&check=port report?limit=1&month=this") {
		name, _, _ := strings.Cut(route, "?")
		seen = append(seen, keysOf(t, "route /api/v1/"+name, []byte(daemon.Get("/api/v1/"+route)), 1)...)
	}
	var status struct{ Prober json.RawMessage }
	_ = json.Unmarshal([]byte(daemon.Get("/api/v1/status")), &status)
	seen = append(seen, keysOf(t, "route /api/v1/status.prober", status.Prober, 1)...)

	harness.Eventually(t, "the control to be tried", func() bool { return strings.Contains(daemon.Get("/metrics"), "hpcanary_control_up") })
	seen = append(seen, metricNames(daemon.Get("/metrics"))...)

	port.Broken.Store(false)
	receiver.Await(t, "opened incident port, recovered incident port")
	seen = append(seen, keysOf(t, "webhook", []byte(receiver.Bodies()[1]), 1)...)
	p.Write("terms.yaml", "{name: t, duration: 1s, availability: {up: {at_least: 1%}}}")
	for _, command := range []string{
		"alert test", "history port", "incident list", "maintenance add --for=1h", "maintenance list", "maintenance end",
		"accept run --terms=terms.yaml", "accept report --bundle=b.tar.gz", "accept verify b.tar.gz", "accept verify terms.yaml",
	} {
		words, depth := strings.Fields(command), 1
		if words[0] == "alert" {
			depth = 2
		}
		seen = append(seen, keysOf(t, words[0]+" "+words[1], []byte(p.Run(append(words, "--format=json")...).Stdout), depth)...)
	}
	heading, _, _ := strings.Cut(p.MustRun("report", "--format=csv"), "\n")
	for i, column := range strings.Split(heading, ",") {
		seen = append(seen, fmt.Sprintf("report csv %02d %s", i+1, column))
	}
	expectPromised(t, "interfaces.txt", seen)
	if full := harness.Execute(t, p.Shell("hpcanary accept report --bundle=b.tar.gz --format=json >/dev/full")); full.Code != 3 || full.Stderr == "" {
		t.Errorf("a digest that could not be printed gave %s", full)
	}
}

// metricNames lists each as "metric NAME TYPE", and each form of its series without the values.
func metricNames(text string) (names []string) {
	values := regexp.MustCompile(`="(\\.|[^"])*"| \S+\n`)
	for line := range strings.Lines(text) {
		if heading, isType := strings.CutPrefix(line, "# TYPE "); isType {
			names = append(names, "metric "+strings.TrimSpace(heading))
		} else if !strings.HasPrefix(line, "#") && strings.Contains(line, "{") {
			names = append(names, "metric "+values.ReplaceAllString(line, ""))
		}
	}
	return names
}
