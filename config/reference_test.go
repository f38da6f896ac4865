package config_test

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	_ "hpcanary/internal/output/alert" // it registers the kinds of receiver
)

// These tests hold docs/config.md, docs/terms.md and docs/policy.md to the code that reads those files.
// A new key needs a row in its table. A new section, kind of check or receiver also needs a line in configSections.

// section is one mapping of a file, and the tables that describe it.
type section struct {
	// tables are the headings of the tables. Between them they must hold exactly the keys that the loader reads here.
	tables []string
	// file is a whole file, with HERE in place of the mapping.
	file string
	// variants are the mapping's keys, with "; " between them. There are several where one key brings in others.
	variants []string
}

const (
	everyCheck = "Checks"
	inJob      = "Checks that run in a job"
	soakFolder = "A soak's folders"
	receiver   = "Receivers of alerts"
	toURL      = "Sending to a URL"

	aCheck    = "checks: {c: {kind: dns, query: login.example.org}}\n"
	anElement = "ce1: {kind: arc, url: ce1.example.org, proxy: p}"
	aCluster  = "clusters: {hawk: {batch: slurm, login: {host: login.example.org}, ce: {" + anElement + "}}}\n"
	inCheck   = aCluster + "checks: {c: HERE}"
	inElement = aCheck + "clusters: {hawk: {ce: {ce1: HERE}}}"
	inAlerts  = aCheck + "alerts: {ops: HERE}"
	aStep     = "steps: [{name: a, run: date}]"
	aURL      = "url: https://to.example.org/"
)

func in(file, tables string, variants ...string) section {
	if variants == nil {
		variants = []string{""}
	}
	return section{tables: strings.Split(tables, " + "), file: file, variants: variants}
}

func kind(name, sharedTables string, variants ...string) section {
	checks := in(inCheck, everyCheck+" + "+name+sharedTables, variants...)
	for i, keys := range checks.variants {
		checks.variants[i] = strings.TrimSuffix("kind: "+name+"; "+keys, "; ")
	}
	return checks
}

// A table's defaults are tried in the first section that lists it.
var configSections = []section{
	in("HERE", "The top level", aCheck),
	in(aCheck+"clusters: {hawk: HERE}", "Clusters", "", "batch: gridengine; parallel_environment: mpi"),
	in(aCheck+"clusters: {hawk: {sweep: HERE}}", "Sweep"),
	in(aCheck+"clusters: {hawk: {login: HERE}}", "Login + The way to the login nodes", "host: login.example.org"),
	in(aCheck+"clusters: {hawk: {login: {host: login.example.org, jump: HERE}}}", "Login", "host: gateway.example.org"),
	in(inElement, "Compute elements + ARC", "kind: arc; url: ce1.example.org; proxy: p"),
	in(inElement, "Compute elements + HTCondor-CE", "kind: htcondor; host: ce2.example.org; token_file: t"),

	kind("job", " + "+inJob, "", "via: ce1"),
	kind("dns", "", "query: login.example.org; expect: 192.0.2.11"),
	kind("ssh", ""),
	kind("storage", " + "+inJob, "path: /scratch/c", "path: /scratch/c; from: compute", "path: /scratch/c; via: ce1"),
	kind("fabric", " + "+inJob, "", "transport: mpi", "transport: nccl", "via: ce1"),
	kind("gpu", " + "+inJob, "", "via: ce1"),
	kind("soak", " + "+inJob+" + "+soakFolder, "path: /scratch/c", "via: ce1"),
	kind("nodes", ""),
	kind("controller", ""),
	kind("accounting", ""),
	kind("command", " + "+inJob, "command: date", "command: date; from: compute", "command: date; via: ce1"),
	kind("tcp", "", "targets: licence.example.org:27000"),
	kind("http", " + A request", aURL),
	kind("journey", " + "+inJob, aStep, aStep+"; from: login", aStep+"; from: compute", aStep+"; via: ce1"),
	in("checks: {c: {kind: journey, steps: HERE}}", "A step", "name: a; run: date"),
	in("checks: {c: {kind: journey, steps: {name: a, http: HERE}}}", "A request", aURL),
	in(aCheck+"clusters: {hawk: {login: {host: login.example.org, key: k, renew: HERE}}}", "Renewal", "command: sign"),
	in(aCheck+"clusters: {hawk: {login: {host: login.example.org, totp: HERE}}}", "One-time codes", "secret_file: s"),
	in(aCluster+"checks: {c: {kind: soak, mounts: HERE}}", soakFolder, "path: /scratch/c"),
	in("checks: {c: {kind: command, command: date, values: {v: HERE}}}", "A command's values", "pattern: (1)"),
	in("checks: {c: {kind: command, command: date, limits: {seconds: HERE}}}", "Limits", "fail_above: 1h"),
	in("checks: {c: {kind: command, command: date, incident: HERE}}", "Incident"),

	in("checks: {c: {kind: command, command: date, suites: s}}\nsuites: {s: HERE}", "Suites", "quorum: 98%"),
	in(aCheck+"services: {users: HERE}", "Services", "all_of: c"),
	in(aCheck+"availability: HERE", "Availability"),
	in(aCluster+"checks: {c: {kind: accounting}}\navailability: {targets: {c: HERE}}", "Targets", "at_least: 99%"),
	in(inAlerts, receiver+" + Email", "kind: email; server: smtp.example.org; from: a@example.org; to: b@example.org"),
	in(inAlerts, receiver+" + "+toURL, "kind: webhook; "+aURL),
	in(inAlerts, receiver+" + "+toURL, "kind: slack; "+aURL),
	in(inAlerts, receiver+" + "+toURL, "kind: alertmanager; "+aURL),
	in(aCheck+"peers: {other: HERE}", "Peers + "+toURL, aURL),
	in(aCheck+"outputs: HERE", "Outputs"),
	in(aCheck+"outputs: {checkmk: HERE}", "Checkmk"),
	in(aCheck+"outputs: {graphite: HERE}", "Graphite", "address: graphite.example.org"),
	in(aCheck+"outputs: {victoriametrics: HERE}", "VictoriaMetrics + "+toURL, aURL),
	in(aCheck+"outputs: {heartbeat: HERE}", "Heartbeat + "+toURL, aURL),
	in(aCheck+"web: HERE", "The web page"),
	in(aCheck+"public: HERE", "The public view"),
}

const aTrial = "name: t\nduration: 30d\navailability: {login: {at_least: 99%}}\n"

var termsSections = []section{
	in("HERE", "The top level", "name: t; duration: 30d; availability: {login: {at_least: 99%}}"),
	in("name: t\nduration: 30d\navailability: {login: HERE}", "Availability", "at_least: 99%"),
	in(aTrial+"workload: HERE", "Workload", "check: soak; nodes: 1"),
	in(aTrial+"values: HERE", "Values", "check: hpl; value: gflops; at_least: 1"),
	in(aTrial+"coverage: HERE", "Coverage", "checks: soak"),
	in(aTrial+"on_outage: HERE", "Outages", "action: extend", "action: restart"),
	in(aTrial+"exclude: HERE", "Exclusions"),
}

func TestTheConfigReferenceMatchesTheLoader(t *testing.T) {
	reference := readReference(t, "config.md", configLoader(t))
	reference.expectToMatch(t, configSections)
	reference.expectToList(t, keysNamedIn(t, "*.go", "../probes/*.go"))
}

func TestTheTermsReferenceMatchesTheLoader(t *testing.T) {
	reference := readReference(t, "terms.md", loadTerms)
	reference.expectToMatch(t, termsSections)
	reference.expectToList(t, keysNamedIn(t, "../internal/trial/*.go"))
}

// The agent reads a policy only from a file that root owns, so this test goes by the keys that its source names.
func TestThePolicyReferenceListsTheAgentsKeys(t *testing.T) {
	reference := readReference(t, "policy.md", nil)
	named := keysNamedIn(t, "../internal/agent/*.go")
	reference.expectToList(t, named)
	for _, key := range reference.keysOf(slices.Collect(maps.Keys(reference.tables))) {
		if !slices.Contains(named, key) {
			t.Errorf("the reference has %s, which the agent does not read", key)
		}
	}
}

func TestTheDefaultsByKindAreTheLoaders(t *testing.T) {
	reference := readReference(t, "config.md", configLoader(t))
	lines := tablesOf(t, "config.md")["Defaults by kind"]
	keys := lines[0]
	for _, checks := range configSections {
		if checks.file != inCheck {
			continue
		}
		name := checks.tables[1]
		rows := slices.DeleteFunc(slices.Clone(lines[1:]), func(cells []string) bool { return literal(cells[0]) != name })
		if len(rows) == 0 {
			t.Errorf("there is no row for %s", name)
		}
		for _, cells := range rows {
			variant := with(checks.variants[0], "from", literal(cells[1]))
			for column := 2; column < len(cells); column++ {
				key := literal(keys[column])
				accepts := func(value string) bool { return reference.errorOf(checks, with(variant, key, value)) == "" }
				if cells[column] != "-" {
					reference.expectDefault(t, checks, variant, key, literal(cells[column]))
				} else if accepts("1s") || accepts("1") {
					t.Errorf("{%s} takes %s, and the reference says that it does not", variant, key)
				}
			}
		}
	}
}

// row is one key of a reference.
type row struct {
	key, valueType, byDefault string
}

// reference is a page's tables of keys, by their headings.
type reference struct {
	tables map[string][]row
	load   loader
}

// tablesOf returns the cells of the table under each heading, starting with the titles of its columns.
func tablesOf(t *testing.T, page string) map[string][][]string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("../docs", page))
	if err != nil {
		t.Fatal(err)
	}
	tables := map[string][][]string{}
	heading := ""
	for line := range strings.SplitSeq(string(text), "\n") {
		if strings.HasPrefix(line, "#") {
			heading = strings.TrimLeft(line, "# ")
		} else if strings.HasPrefix(line, "| ") {
			tables[heading] = append(tables[heading], strings.Split(strings.Trim(line, "| "), " | "))
		}
	}
	return tables
}

func readReference(t *testing.T, page string, load loader) reference {
	t.Helper()
	found := reference{tables: map[string][]row{}, load: load}
	for heading, lines := range tablesOf(t, page) {
		if lines[0][0] != "Key" {
			continue
		}
		for _, cells := range lines[1:] {
			if len(cells) != 4 || slices.Contains(cells, "") {
				t.Fatalf("%s: %q is not a key, a type, a default and a meaning", heading, cells)
			}
			found.tables[heading] = append(found.tables[heading], row{literal(cells[0]), cells[1], cells[2]})
		}
	}
	return found
}

// literal returns the code with which a cell starts, or "" if it starts with a word.
func literal(cell string) string {
	if !strings.HasPrefix(cell, "`") {
		return ""
	}
	return strings.Split(cell, "`")[1]
}

func (r reference) keysOf(tables []string) (keys []string) {
	for _, table := range tables {
		for _, row := range r.tables[table] {
			keys = append(keys, row.key)
		}
	}
	return keys
}

func (r reference) expectToMatch(t *testing.T, sections []section) {
	t.Helper()
	tried := map[string]bool{}
	for _, section := range sections {
		readIn := r.keysRead(t, section)
		documented := r.keysOf(section.tables)
		for key, variant := range readIn {
			if !slices.Contains(documented, key) {
				t.Errorf("the loader reads %s in {%s}, and it is not under %q", key, variant, section.tables)
			}
		}
		for _, table := range section.tables {
			for _, row := range r.tables[table] {
				variant, isRead := readIn[row.key]
				if !isRead {
					t.Errorf("%s is under %q, and the loader does not read it in {%s}", row.key, table, section.variants[0])
				} else if !tried[table] {
					r.expectRow(t, section, variant, row)
				}
			}
			tried[table] = true
		}
	}
	for table := range r.tables {
		if !tried[table] {
			t.Errorf("no section of this test lists the table %q", table)
		}
	}
}

// nonsense is unlike any key or choice, so the loader answers it by listing all those that it knows.
const nonsense = "zzzzzzzzzz"

var (
	knownKeys    = regexp.MustCompile(nonsense + `: unknown key; choose from (.*)`)
	knownChoices = regexp.MustCompile(nonsense + `" is not [\w ]+; choose from (.*)`)
)

// keysRead returns the keys that the loader asks for, each with the first variant in which it does.
func (r reference) keysRead(t *testing.T, section section) map[string]string {
	t.Helper()
	readIn := map[string]string{}
	for _, variant := range slices.Backward(section.variants) {
		problems := r.errorOf(section, with(variant, nonsense, "1"))
		match := knownKeys.FindStringSubmatch(problems)
		if match == nil {
			t.Fatalf("the loader did not list the keys of {%s} under %q: %s", variant, section.tables, problems)
		}
		for key := range strings.SplitSeq(match[1], ", ") {
			readIn[key] = variant
		}
	}
	return readIn
}

func (r reference) expectRow(t *testing.T, section section, variant string, row row) {
	t.Helper()
	isRequired := r.errorOf(section, with(variant, row.key, "")) != ""
	if row.byDefault == "required" && !isRequired {
		t.Errorf("%s is not required in {%s}", row.key, variant)
	}
	if value := literal(row.byDefault); value != "" {
		r.expectDefault(t, section, variant, row.key, value)
	}

	match := knownChoices.FindStringSubmatch(r.errorOf(section, with(variant, row.key, nonsense)))
	isListedElsewhere := strings.Contains(row.valueType, "](")
	if match == nil || isListedElsewhere {
		return
	}
	for choice := range strings.SplitSeq(match[1], ", ") {
		if !strings.Contains(row.valueType, "`"+choice+"`") {
			t.Errorf("%s may be %s, and its type is given as %s", row.key, choice, row.valueType)
		}
		if row.key == "kind" && !hasSectionForKind(choice) {
			t.Errorf("configSections has no line for the kind %s", choice)
		}
	}
}

func hasSectionForKind(name string) bool {
	return slices.ContainsFunc(configSections, func(section section) bool {
		return strings.HasPrefix(section.variants[0]+";", "kind: "+name+";")
	})
}

// filledInLater are the keys that the loader reads without a fallback. Their defaults show in the settings' fields.
var filledInLater = []string{"every", "timeout", "quorum", "walltime", "tls", "excused"}

func (r reference) expectDefault(t *testing.T, section section, variant, key, value string) {
	t.Helper()
	leftOut, err := r.load(section.text(variant))
	if err != nil {
		t.Fatalf("{%s}: %v", variant, err)
	}
	written, err := r.load(section.text(with(variant, key, value)))
	if err != nil {
		t.Errorf("the default %s: %s is refused in {%s}: %v", key, value, variant, err)
		return
	}
	if written.fields != leftOut.fields || (written.written != leftOut.written && !slices.Contains(filledInLater, key)) {
		t.Errorf("under %q, writing %s: %s in {%s} is not the same as leaving it out", section.tables, key, value, variant)
	}
}

func (r reference) errorOf(section section, variant string) string {
	_, err := r.load(section.text(variant))
	if err == nil {
		return ""
	}
	return err.Error()
}

func (s section) text(variant string) string {
	return strings.Replace(s.file, "HERE", "{"+strings.ReplaceAll(variant, "; ", ", ")+"}", 1)
}

// with returns the variant with the key set to the value. An empty value leaves the key out.
func with(variant, key, value string) string {
	pairs := strings.Split(variant, "; ")
	pairs = slices.DeleteFunc(pairs, func(pair string) bool { return pair == "" || strings.HasPrefix(pair, key+": ") })
	if value != "" {
		pairs = append(pairs, key+": "+value)
	}
	return strings.Join(pairs, "; ")
}

var keyInSource = regexp.MustCompile(`(?:yamlfile\.(?:Value|List|NonEmptyList)\([\w.]+, |\.Sections?\(|\bcount\()"(\w+)"[,)]`)

// keysNamedIn also finds a key that is read only under some condition which no variant meets.
func keysNamedIn(t *testing.T, patterns ...string) (keys []string) {
	t.Helper()
	for _, pattern := range patterns {
		files, _ := filepath.Glob(pattern) // the patterns are well formed
		for _, file := range files {
			if strings.HasSuffix(file, "_test.go") {
				continue
			}
			source, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			for _, match := range keyInSource.FindAllSubmatch(source, -1) {
				keys = append(keys, string(match[1]))
			}
		}
	}
	if len(keys) == 0 {
		t.Fatalf("no key is named in %q; has the code moved?", patterns)
	}
	return keys
}

func (r reference) expectToList(t *testing.T, keys []string) {
	t.Helper()
	documented := r.keysOf(slices.Collect(maps.Keys(r.tables)))
	for _, key := range keys {
		if !slices.Contains(documented, key) {
			t.Errorf("the code reads %s, which is nowhere in the reference", key)
		}
	}
}
