package yamlfile

import (
	"encoding/binary"
	"fmt"
	"strings"
	"testing"
	"unicode/utf16"

	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/units"
)

// read gives what a small schema makes of a file, or else its problems.
func read(data string) string {
	file, err := Parse("/etc/c.yaml", []byte(data))
	if err != nil {
		return err.Error()
	}
	root := file.Root
	limits := file.Root.Section("limits")
	quantity := func(dimension units.Dimension) Parser[float64] {
		return func(text string) (float64, error) { return units.Parse(text, dimension) }
	}
	every := Value(root, "every", units.ParseDuration, 0)
	from := Value(root, "from", OneOf("login", "compute"), "")
	needs := List(root, "needs", Name)
	key := Value(root, "key", root.LocalPath, "")
	expect := Value(root, "expect", Text, "")
	share := Value(limits, "share", quantity(units.Ratio), 0)
	rate := Value(limits, "rate", quantity(units.BytesPerSecond), 0)
	nodes := List(root, "nodes", hostlist.Expand)
	limits.Finish()
	root.Finish()
	if file.Err() != nil {
		return file.Err().Error()
	}
	return fmt.Sprintf("%v %v %v %q %q %v %v %d", every, from, needs, key, expect, share, rate, len(nodes))
}

func inUTF16(text string, order binary.AppendByteOrder) string {
	var data []byte
	for _, code := range utf16.Encode([]rune("\ufeff" + text)) {
		data = order.AppendUint16(data, code)
	}
	return string(data)
}

const clean = "every: 90s\nfrom: login\nneeds: [dns]\nkey: /home/é/id\nexpect: \"a,\u00a0b\"\nlimits:\n  share: 99.5%\n  rate: 1.25GB/s\n"

func TestFilesAsPeopleSaveThemReadAsCleanOnes(t *testing.T) {
	t.Setenv("HOME", "/home/é")
	const want = `1m30s login [dns] "/home/é/id" "a,\u00a0b" 0.995 1.25e+09 0`
	changed := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	crlf := changed("\n", "\r\n")
	saved := map[string]string{
		"clean":             clean,
		"a byte order mark": "\ufeff" + clean,
		"CRLF":              crlf,
		"CR":                changed("\n", "\r"),
		"UTF-16":            inUTF16(crlf, binary.LittleEndian),
		"big-endian UTF-16": inUTF16(clean, binary.BigEndian),
		"no-break spaces":   changed(" ", "\u00a0"),
	}
	for name, text := range saved {
		if file, err := Parse("c.yaml", []byte(text)); err != nil || file.Text != clean {
			t.Errorf("%s: its text differs, or %v", name, err)
		}
	}
	for name, text := range map[string]string{
		"capitals":                 changed("login", "LOGIN", "90s", "90 S"),
		"stray spaces":             changed("\n", "  \n", "login", `" login "`),
		"one value for a list":     changed("[dns]", "dns"),
		"words for units":          changed("90s", "1.5 min", "1.25GB/s", "10 Gbit/s"),
		"a walltime":               changed("90s", "00:01:30"),
		"a decimal comma":          changed("99.5%", "99,5 %"),
		"decimal commas in braces": changed("\n  share: 99.5%\n  rate: 1.25GB/s", " {share: 99,5 %, rate: 1,25 GB/s}"),
		"a tilde":                  changed("/home/é", "~"),
		"a variable":               changed("/home/é", "${HOME}"),
		"a bare variable":          changed("/home/é", "$HOME"),
		"anchors":                  "x-a: &a {share: 1%, rate: 1.25GB/s}\n" + changed("  rate: 1.25GB/s", "  <<: *a"),
		"a document marker":        "---\n" + clean + "...\n",
	} {
		saved[name] = text
	}
	for name, text := range saved {
		if got := read(text); got != want {
			t.Errorf("%s: got %s", name, got)
		}
	}
}

func TestWhatIsUnclearIsRefusedWithItsLine(t *testing.T) {
	refuses := func(text string, line int, cause string) {
		t.Helper()
		for _, text := range []string{text, inUTF16(strings.ReplaceAll(text, "\n", "\r\n"), binary.LittleEndian)} {
			if got := read(text); !strings.HasPrefix(got, fmt.Sprintf("/etc/c.yaml:%d: ", line)) || !strings.Contains(got, cause) {
				t.Errorf("want line %d and %q, got %.300s", line, cause, got)
			}
		}
	}
	refuses("from: login\nevery: 30", 2, "has no unit")
	refuses("every: 10:00", 1, "hours and minutes")
	refuses("limits:\n  share: 1%\n\trate: 1GB/s", 3, "tab")
	refuses("every: 1m\nfrom: login\nevery: 2m", 3, "already set on line 1")
	refuses("from: login\nevrey: 1m", 2, "did you mean every?")
	refuses("Every: 1m", 1, "did you mean every?")
	refuses("\nlimits: {rate: 1,250GB/s}", 2, "decimals or thousands")
	refuses("limits: {share:5%}", 1, "space after the colon")
	refuses("expect: “ok”", 1, "curly quotes")
	refuses("```yaml\nevery: 1m\n```", 1, "Markdown")
	refuses("key: ${HPCANARY_UNSET}/id", 1, "HPCANARY_UNSET is not set")
	refuses("every: 1m\nlimits: {key: ${HOME}/id}", 2, "needs quotes")
	if got := read("every: 1m\nexpect: caf\xe9"); !strings.Contains(got, ":2: this line is not UTF-8") {
		t.Error(got)
	}
}

func TestLimitsAreRefusedByName(t *testing.T) {
	doubling := "x-0: &a0 [x, x]\n"
	for level := 1; level < 30; level++ {
		doubling += fmt.Sprintf("x-%d: &a%[1]d [*a%d, *a%[2]d]\n", level, level-1)
	}
	var typos strings.Builder
	for i := range 1000 {
		fmt.Fprintf(&typos, "key%d: 1\n", i)
	}
	for cause, text := range map[string]string{
		"larger than 8 MiB":         strings.Repeat("#", maxFileBytes+1),
		"not closed":                "needs: " + strings.Repeat("[", 20_000),
		"deeper than 32":            "needs: " + strings.Repeat("[", 40) + strings.Repeat("]", 40),
		"more than 2000000 values":  doubling,
		"its own anchor":            "needs: &a [*a]",
		"more than 262144 hosts":    "nodes: c[1-999999999999]",
		"more than 2000000 hosts":   "nodes: [" + strings.Repeat(`"c[1-250000]",`, 5000) + "]",
		"no more than 200 problems": typos.String(),
	} {
		if got := read(text); !strings.Contains(got, cause) || strings.Count(got, "\n") > maxProblems {
			t.Errorf("want %q, got %.300s", cause, got)
		}
	}
}
