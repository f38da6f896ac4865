package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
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

// expectPromised compares names with a list in testdata/names. The list only ever grows:
// a new name must be added to it, so that it is kept from then on.
func expectPromised(t *testing.T, list string, names []string) {
	t.Helper()
	text := harness.ReadFromCheckout(t, "testdata/names/"+list)
	promised := strings.Split(strings.TrimSpace(text), "\n")
	for _, name := range promised {
		if !slices.Contains(names, name) {
			t.Errorf("promised, and gone or changed: %s", name)
		}
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if !slices.Contains(promised, name) {
			t.Errorf("not yet in %s: %s", list, name)
		}
	}
}

// fillAll gives each field a value, so that JSON leaves none out for being empty.
func fillAll(value reflect.Value) {
	kind := value.Kind()
	isTime := value.Type() == reflect.TypeFor[time.Time]()
	switch {
	case kind == reflect.Struct && !isTime:
		for _, field := range value.Fields() {
			fillAll(field)
		}
	case !value.CanSet():
	case isTime:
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

// jsonKinds names the kind of a JSON value by its first byte. Any other byte begins a number.
var jsonKinds = map[byte]string{'[': "list", '{': "object", '"': "string", 't': "bool", 'f': "bool", 'n': "null"}

// keysOf lists the keys of a JSON document as "PATH KIND", down to that depth of objects. Of a list it takes the first item.
func keysOf(t *testing.T, path, document string, depth int) (keys []string) {
	t.Helper()
	if !json.Valid([]byte(document)) {
		t.Fatalf("%s is not JSON: %s", path, document)
	}
	kind := cmp.Or(jsonKinds[strings.TrimSpace(document)[0]], "number")
	switch {
	case kind == "list" && depth > 0:
		items := harness.Decode[[]json.RawMessage](t, document)
		if len(items) > 0 {
			keys = keysOf(t, path+"[]", string(items[0]), depth)
		}
	case kind == "object" && depth > 0:
		fields := harness.Decode[map[string]json.RawMessage](t, document)
		for _, key := range slices.Sorted(maps.Keys(fields)) {
			keys = append(keys, keysOf(t, path+"."+key, string(fields[key]), depth-1)...)
		}
	}
	if len(keys) == 0 {
		return []string{path + " " + kind}
	}
	return keys
}

// keysOfType lists every key that the JSON of a type can have.
func keysOfType[T any](t *testing.T, name string) []string {
	t.Helper()
	var document T
	fillAll(reflect.ValueOf(&document).Elem())
	text, err := json.Marshal(document)
	if err != nil {
		t.Fatal(err)
	}
	return keysOf(t, name, string(text), 10)
}

func TestTheDocumentsKeepTheirKeys(t *testing.T) {
	reportKeys := keysOfType[report.Report](t, "report")
	verdictKeys := keysOfType[trial.Verdict](t, "accept")
	// A part that is a copy of a part of the report is not listed again. It must have all the keys of the original.
	withoutCopy := func(keys []string, copyPath, originalPath string) []string {
		for _, key := range reportKeys {
			rest, isInOriginal := strings.CutPrefix(key, originalPath)
			if isInOriginal && !slices.Contains(keys, copyPath+rest) {
				t.Errorf("promised, and gone or changed: %s", copyPath+rest)
			}
		}
		return slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return strings.HasPrefix(key, copyPath) })
	}
	expectPromised(t, "documents.txt", slices.Concat(
		withoutCopy(reportKeys, "report.services[].", "report.checks[]."),
		withoutCopy(verdictKeys, "accept.availability.", "report."),
		keysOfType[output.Outcome](t, "status"),
		keysOfType[report.Dossier](t, "incident"),
		keysOfType[report.TargetReport](t, "report-by-target"),
		keysOfType[report.JobRun](t, "job"),
		keysOfType[web.Public](t, "public"),
		keysOfType[output.Baselines](t, "baseline"),
		keysOfType[output.DryRun](t, "probe-dry-run"),
		keysOfType[output.TrialPlan](t, "accept-dry-run"),
		keysOfType[store.ImportCounts](t, "import"),
		keysOfType[store.Pruned](t, "summary"),
		keysOfType[health.Note](t, "note"),
		keysOfType[status.Topic](t, "answer"),
		keysOfType[status.Delivery](t, "output"),
	))
}

// The documents above come in wrappers, which only the program itself can show.
func TestTheRoutesTheMetricsAndTheWrappersKeepTheirNames(t *testing.T) {
	t.Parallel()
	port := harness.NewSwitchablePort(t)
	receiver := harness.NewWebhook(t)
	config := fmt.Sprintf(`web: {url: "http://mon1.invalid"}
controls: [%s]
clusters: {here: {batch: local}}
alerts: {hook: {kind: webhook, url: %s, checks: [port]}}
checks:
  nodes: {kind: nodes, every: 1000h}
  up: {kind: tcp, targets: [%[1]s], every: 1s, timeout: 1s}`, harness.Listen(t, ""), receiver.URL)
	p := harness.NewProber(t, config+port.Check("port", ""))
	port.Break()
	daemon := p.StartDaemon()
	receiver.Await("opened incident port")
	incident := p.AwaitIncident("port")
	p.Await("nodes", "pass")
	names := routeNames(t, daemon, incident)

	harness.Eventually(t, "the control to be tried", func() bool {
		return strings.Contains(daemon.Get("/metrics"), "hpcanary_control_up")
	})
	names = append(names, metricNames(daemon.Get("/metrics"))...)

	port.Mend()
	receiver.Await("opened incident port, recovered incident port")
	names = append(names, keysOf(t, "webhook", receiver.Bodies()[1], 1)...)
	names = append(names, commandOutputNames(t, p)...)
	expectPromised(t, "interfaces.txt", names)

	unprinted := p.Script("hpcanary accept report --bundle=b.tar.gz --format=json >/dev/full")
	if unprinted.Code != 3 || unprinted.Stderr == "" {
		t.Errorf("a digest that could not be printed gave %s", unprinted)
	}
}

// routeNames requires an answer from each route. It lists the routes, and the outermost keys of those of the API.
func routeNames(t *testing.T, daemon *harness.Process, incident string) (names []string) {
	t.Helper()
	for _, route := range []string{
		"/", "/nodes", "/checks/port", "/incidents", "/incidents/ID",
		"/public/", "/public/status.json", "/-/healthy", "/api/v1/incidents/ID",
	} {
		daemon.Get(strings.Replace(route, "ID", incident, 1))
		names = append(names, "route "+route)
	}
	for _, request := range []string{
		"/api/v1/status?limit=1",
		"/api/v1/history/port?limit=1&from=1h&to=now&origin=scheduled",
		"/api/v1/incidents?open=true&check=port",
		"/api/v1/report?limit=1&month=this",
	} {
		route, _, _ := strings.Cut(request, "?")
		names = append(names, keysOf(t, "route "+route, daemon.Get(request), 1)...)
	}
	present := harness.Decode[struct{ Prober json.RawMessage }](t, daemon.Get("/api/v1/status"))
	return append(names, keysOf(t, "route /api/v1/status.prober", string(present.Prober), 1)...)
}

// commandOutputNames lists the outermost keys of each command's JSON, and the columns of the report's CSV.
func commandOutputNames(t *testing.T, p *harness.Prober) (names []string) {
	t.Helper()
	addKeys := func(command string, depth int) {
		t.Helper()
		args := strings.Fields(command + " --format=json")
		names = append(names, keysOf(t, args[0]+" "+args[1], p.Run(args...).Stdout, depth)...)
	}
	p.Write("terms.yaml", "{name: t, duration: 1s, availability: {up: {at_least: 1%}}}")
	addKeys("alert test", 2)
	addKeys("history port", 1)
	addKeys("incident list", 1)
	addKeys("maintenance add --for=1h", 1)
	addKeys("maintenance list", 1)
	addKeys("maintenance end", 1)
	addKeys("accept run --terms=terms.yaml", 1)
	addKeys("accept report --bundle=b.tar.gz", 1)
	addKeys("accept verify b.tar.gz", 1)
	addKeys("accept verify terms.yaml", 1)

	heading, _, _ := strings.Cut(p.MustRun("report", "--format=csv"), "\n")
	for i, column := range strings.Split(heading, ",") {
		names = append(names, fmt.Sprintf("report csv %02d %s", i+1, column))
	}
	return names
}

// metricNames lists each metric as "metric NAME TYPE", and each form of its series as "metric NAME{LABEL,LABEL}".
func metricNames(text string) (names []string) {
	values := regexp.MustCompile(`="(\\.|[^"])*"| \S+\n`)
	for line := range strings.Lines(text) {
		nameAndType, isTypeLine := strings.CutPrefix(line, "# TYPE ")
		hasLabels := !strings.HasPrefix(line, "#") && strings.Contains(line, "{")
		switch {
		case isTypeLine:
			names = append(names, "metric "+strings.TrimSpace(nameAndType))
		case hasLabels:
			names = append(names, "metric "+values.ReplaceAllString(line, ""))
		}
	}
	return names
}
