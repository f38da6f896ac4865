package probes

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"hpcanary/internal/lib/yamlfile"
	"hpcanary/results"
)

// writeFile puts the text in a new folder, and returns its path.
func writeFile(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	err := os.WriteFile(path, []byte(text), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func loadText(t *testing.T, text string) (*Plan, error) {
	t.Helper()
	return Load(writeFile(t, "c.yaml", text))
}

func mustLoad(t *testing.T, text string) *Plan {
	t.Helper()
	plan, err := loadText(t, text)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

// Each line with a "#>" must get one error, on that line, with those words; no other line may get any.
const faultyConfig = `state_dir: state
listen: 9470                                         #> ADDRESS:PORT
timezone: Europe/Lundon                              #> not a time zone
clusterz: {}                                         #> did you mean clusters?
clusters:
  hawk:
    batch: slrum                                     #> did you mean slurm?
    workdir: work/$USER                              #> start it with / or ~/
    agent: staged                                    #> neither stage nor
    groups:
      a: c[1-4]
      b: c[4-8]                                      #> already holds c4
      c: c[9-1]                                      #> runs backward
  owl: {batch: slurm}
  bare: {}
  grid:
    ce:
      ce1: {kind: arc, url: ce.invalid, proxy: p}
      ce2: {kind: arc, url: "http://ce.invalid", proxy: p} #> not the https address
      ce3: {kind: arc, url: ce.invalid}              #> no credential
      ce4: {kind: arc, url: ce.invalid, proxy: p, token_file: t} #> keep one
      ce5: {kind: arc, url: ce.invalid, cert: c}     #> cannot read our certificate
      ce6: {kind: cream}                             #> arc
checks:
  v1: {kind: job, cluster: grid}                     #> via: ce1
  v2: {kind: job, cluster: grid, via: ce}            #> did you mean ce1?
  v3: {kind: fabric, cluster: grid, via: ce1}        #> has one node
  v4: {kind: job, cluster: grid, via: ce1, reservation: r} #> has one node
  v5: {kind: job, cluster: grid, via: ce1, args: [--mem=1]} #> not one relation
  v6: {kind: command, cluster: grid, via: ce1, command: "true"}
  bad name!: {kind: tcp, targets: [a:1]}             #> not a name
  a: {knd: ssh}                                      #> kind is missing
  b: {kind: shh}                                     #> did you mean ssh?
  c: {kind: ssh}                                     #> name one with cluster
  d: {kind: ssh, cluster: owl}                       #> it needs a login
  e: {kind: job, cluster: bare}                      #> it needs a batch system
  f: {kind: job, cluster: owls}                      #> did you mean owl?
  g:
    kind: dns
    query: a b/c                                     #> neither a host name nor
    servers: [ns.example.org]                        #> IP address
    expect: [192.0.2.300]                            #> type A
    every: 30                                        #> has no unit
    timeout: -1s                                     #> more than zero
    quorum: 150%                                     #> not a quorum
    needs: [nope]                                    #> no check is named
    type: A
    type: AAAA                                       #> already set on line 47
    limits:
      querry: {warn_above: 1s}                       #> did you mean query?
      query: {warn_above: 5s, fail_above: 1s}        #> could never warn
      answers: {}                                    #> sets no bound
      seconds: {fail_above: 5GB}                     #> wrong unit
  h: {kind: tcp, targets: [a:1], every: 500ms}       #> shortest interval is 1s
  i: {kind: tcp, targets: [a:1], cron: CRON_TZ=UTC}  #> set timezone
  j: {kind: tcp, targets: [a:1], cron: 0 0 30 2 *}   #> never comes
  k: {kind: tcp, targets: [a:1], cron: "@every 1ms"} #> write it under every
  l: {kind: tcp, targets: [a], expect: x}            #> HOST:PORT
  m: {kind: tcp, targets: []}                        #> list is empty
  n: {kind: tcp, targets: [a:1], expect: ".*"}       #> could never fail
  o: {kind: tcp, targets: [a:1], needs: p}
  p: {kind: tcp, targets: [a:1], needs: o}           #> o needs p needs o
  q: {kind: http, url: portal.example.org}           #> not an http or https URL
  q2: {kind: http, url: "http://a.invalid:99999/"}  #> from 1 to 65535
  r: {kind: http, url: "https://a/", ca: none.pem}   #> no such file
  s: {kind: job, cluster: owl, args: [--wait]}       #> would load the controller
  t: {kind: job, cluster: owl, args: [-A ops]}       #> two words in one
  u: {kind: storage, cluster: owl}                   #> path is missing
  v: {kind: storage, cluster: owl, path: /a, nodes: 2} #> unknown key
  w: {kind: fabric, cluster: owl, nodes: 1}          #> from 2 to
  x: {kind: dns, query: }                            #> has no value
  y: {kind: tcp, targets: [a:1], quorum: 2}          #> could never pass
`

func TestEveryProblemIsReportedAtOnceOnItsLine(t *testing.T) {
	_, err := loadText(t, faultyConfig)
	problems, _ := errors.AsType[yamlfile.Problems](err)
	for i, line := range strings.Split(faultyConfig, "\n") {
		var said []string
		for _, problem := range problems {
			if problem.Line == i+1 {
				said = append(said, problem.Message)
			}
		}
		_, want, wanted := strings.Cut(line, "#> ")
		if (!wanted && len(said) > 0) || (wanted && (len(said) != 1 || !strings.Contains(said[0], want))) {
			t.Errorf("line %d: want %q, got %q", i+1, want, said)
		}
	}
}

func TestFilesThatDoNotParse(t *testing.T) {
	bomb := "x-0: &a0 [x, x, x, x, x, x, x, x]\n"
	for i := range 12 {
		bomb += fmt.Sprintf("x-%d: &a%[1]d [%s]\n", i+1, strings.Repeat(fmt.Sprintf("*a%d, ", i), 8))
	}
	for text, want := range map[string]string{
		"":                                 "c.yaml:1: checks: there are none",
		"- a\n- b\n":                       "c.yaml:1: expected keys with values",
		"checks:\n\ta: {kind: ssh}\n":      "c.yaml:2: this line is indented with a tab",
		"a: 1\nb: {c: n[1-4]}\n":           "c.yaml:2: inside { } or [ ], a host list needs quotes",
		"a: 1\ncron: */5 * * * *\n":        "c.yaml:2: a cron expression",
		"a: 1\nb: 2\nc: *none\n":           "c.yaml:3: no anchor &none",
		"a: 1\nb: caf\xe9 x\n":             "c.yaml:2: this line is not UTF-8",
		"a: 1\n---\nb: 2\n":                "c.yaml:2: a second YAML document",
		"a: 1\nb: 2\n  c: 3\n":             "c.yaml:3: this is not valid YAML",
		"checks: &c {a: *c}\n":             "alias inside its own anchor",
		bomb:                               "expands to more than",
		"state_dir: ${NOT_SET_ANYWHERE}\n": "NOT_SET_ANYWHERE is not set",
	} {
		if _, err := loadText(t, text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %q", text, err, want)
		}
	}
}

func TestAFileMeansTheSameHoweverItWasSaved(t *testing.T) {
	const clean = "x-fast: &fast {every: 90s, timeout: 1s}\nchecks:\n  a: {<<: *fast, kind: tcp, targets: [h:1], timeout: 2s}\n"
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(clean)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	fromWindows := "\ufeff" + strings.ReplaceAll(clean, "\n", " \r\n")
	respelt := strings.NewReplacer("tcp", "TCP", "90s", "1.5 min", "[h:1]", "' H:1 '").Replace(clean)
	for _, text := range []string{clean, fromWindows, string(wide), "---\n" + clean + "---\n", respelt} {
		check := mustLoad(t, text).Checks[0]
		if check.Schedule.Every != 90*time.Second || check.Timeout != 2*time.Second || check.Subject != "h:1" {
			t.Errorf("%q gave %+v", text, check.Check)
		}
	}
}

func TestDefaults(t *testing.T) {
	plan := mustLoad(t, `timezone: Asia/Tokyo
clusters: {here: {batch: local, workdir: /scratch/work}}
checks:
  quick: {kind: dns, query: a, every: 1s}
  job: {kind: job, every: 1s}
  sunday: {kind: storage, path: /scratch/canary, mount: /scratch, cron: "30 2 * * 6-7"}`)
	quick, job := plan.Checks[0], plan.Checks[1]
	if quick.Timeout != 800*time.Millisecond || quick.Quorum.Of(3) != 1 {
		t.Errorf("got %+v", quick.Check)
	}
	if job.Timeout != time.Minute || job.Quorum.Of(3) != 3 {
		t.Errorf("got %+v", job.Check)
	}
	saturdayNoon := time.Date(2027, 3, 6, 3, 0, 0, 0, time.UTC)
	next := plan.Checks[2].Schedule.NextCron(saturdayNoon)
	if !next.Equal(saturdayNoon.Add(14*time.Hour + 30*time.Minute)) {
		t.Errorf("the next start is %v", next)
	}
	warnings := plan.Config.File.Warnings()
	if len(warnings) != 1 || !strings.Contains(warnings[0].Message, "lies on the mount under test") {
		t.Errorf("got %v", warnings)
	}
}

func TestWhatWouldBeMisreadIsRefused(t *testing.T) {
	t.Setenv("ACCOUNT", "ops")
	for keys, want := range map[string]string{
		"kind: job, args: --comment=ops --partition=x":             "several options",
		"kind: job, args: '--account=${UNSET_ACCOUNT}'":            "is not set",
		"kind: job, args: '--account=${ACCOUNT}'":                  "[--account=ops]",
		"kind: http, url: 'http://a.invalid/${ACCOUNT}'":           "not expanded",
		"kind: fabric, limits: {bandwidth: {fail_below: 1 Gib/s}}": "bits or bytes",
	} {
		path := writeFile(t, "c.yaml", "state_dir: s\nclusters: {c: {batch: slurm}}\nchecks: {a: {"+keys+"}}")
		plan, err := Read(path)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(plan.Checks[0].Usage.Job.Args)
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %s", keys, got)
		}
	}
}

func TestADigestFollowsWhatTheConfigMeans(t *testing.T) {
	digest := func(account, keys string) string {
		t.Setenv("ACCOUNT", account)
		return mustLoad(t, "clusters: {c: {batch: slurm}}\nchecks: {a: {"+keys+"}}").Checks[0].Digest
	}
	const keys = "kind: job, max_wait: 90s, args: ['--account=${ACCOUNT}']"
	usual := digest("ops", keys)
	if digest("ops", "args: --account=ops, every: 15m, max_wait: 1.5 min, kind: JOB") != usual {
		t.Error("another order and spelling changed it")
	}
	if digest("other", keys) == usual || digest("ops", keys+", nodes: 2") == usual {
		t.Error("another meaning did not change it")
	}
}

func TestLimitsChangeTheCriteriaAndNotTheWorkload(t *testing.T) {
	check := func(keys string) *Check {
		return mustLoad(t, "checks: {a: {kind: tcp, targets: ['127.0.0.1:1']"+keys+"}}").Checks[0]
	}
	usual := check("")
	labelled := check(", every: 2s, labels: {team: storage}, incident: {after: 3}")
	limited := check(", limits: {seconds: {fail_above: 1s}}")
	if labelled.Workload() != usual.Workload() || limited.Workload() != usual.Workload() {
		t.Error("the baseline would be lost")
	}
	if labelled.Criteria != usual.Criteria || limited.Criteria == usual.Criteria {
		t.Errorf("the criteria are %s, %s and %s", usual.Criteria, labelled.Criteria, limited.Criteria)
	}
}

func TestTheCriteriaLeaveOutThisHostsFiles(t *testing.T) {
	criteria := func() string {
		secret := filepath.Join(t.TempDir(), "token")
		if err := os.WriteFile(secret, []byte("x"), 0o600); err != nil {
			t.Fatal(err)
		}
		return mustLoad(t, "checks: {a: {kind: http, url: 'https://127.0.0.1/', token_file: "+secret+"}}").Checks[0].Criteria
	}
	if one, other := criteria(), criteria(); one != other {
		t.Errorf("they are %s and %s", one, other)
	}
}

func TestAStorageCheckLearnsItsMount(t *testing.T) {
	check := mustLoad(t, "clusters: {c: {batch: slurm}}\nchecks: {a: {kind: storage, path: /data/scratch/canary}}").Checks[0]
	memory := memos{}
	expect := func(want results.Status, mount, fstype string) {
		t.Helper()
		seen := []results.Result{{Target: "c1", Finding: results.Finding{Status: results.Pass}}}
		seen[0].Notes.Set(results.NoteMount, mount)
		seen[0].Notes.Set(results.NoteFSType, fstype)
		check.ReviewMounts(memory, seen)
		if seen[0].Status != want {
			t.Errorf("%s (%s) got %v", mount, fstype, seen[0].Finding)
		}
	}
	expect(results.Pass, "/data", "xfs")
	expect(results.Pass, "/data/scratch", "lustre")
	expect(results.Fail, "/data", "xfs")
	expect(results.Fail, "/data/scratch", "xfs")
	expect(results.Pass, "/data/scratch", "lustre")
}

type memos map[string][]byte

func (memos) Exclusively(work func())             { work() }
func (m memos) Recall(key string) []byte          { return m[key] }
func (m memos) Remember(key string, value []byte) { m[key] = value }
