package journey

import (
	"os/exec"
	"strings"
	"testing"
)

// reachesItsEnd runs commands as a step does, with one more line after them.
func reachesItsEnd(t *testing.T, commands string) bool {
	t.Helper()
	hardened, err := Harden(commands + "\necho the end")
	if err != nil {
		t.Fatalf("%q: %v", commands, err)
	}
	shell := exec.CommandContext(t.Context(), "bash", "-e", "-o", "pipefail", "-c", hardened)
	shell.Dir = t.TempDir()
	output, _ := shell.CombinedOutput()
	if strings.Contains(string(output), "bash: ") && !strings.Contains(string(output), "arithmetic") {
		t.Errorf("%q became %q: %s", commands, hardened, output)
	}
	return strings.HasSuffix(string(output), "the end\n")
}

func TestAStepStopsAtAFailureWhereverItStands(t *testing.T) {
	for _, commands := range []string{
		"CMD && true",
		"true && CMD && true; true",
		"CMD &&\n  true # a comment",
		"CMD && cat <<END\né\nEND",
		"echo é && CMD && true >/dev/null",
		"CMD && \\\n true",
		"! { ! CMD; }",
		"false || ! { ! CMD; }",
		"time CMD && true",
		"[ 1 = 1 ] && [ \"$(CMD && echo 1)\" ] && [ 1 = 1 ]",
		"{ CMD && true; }",
		"{ CMD && { true; } }",
		"(CMD && true; true)",
		"true && { CMD && true; true; }",
		"{ CMD && true; true; } | cat",
		"f() { CMD && true; true; }; f",
		"for c in CMD true; do $c && true; done",
		"printf 'CMD\\ntrue\\n' | while read c; do $c && true\ndone",
		"if true; then CMD && true; else true; fi",
		"if false; then true; elif true; then CMD && true; fi",
		"if false; then true; else CMD && true\nfi",
		"case a in a) CMD && true;; esac",
		"case a in\n a) CMD && true\n ;;\nesac",
		"case a in a) CMD && export x=1;; b) true; esac",
		"x=$(CMD; echo 1); test $x = 1",
		"x=\"a`CMD; echo 1`\"; test $x = a1",
		"x=$(CMD && true; echo 1)",
		"x=$( (CMD; echo 1) )",
		"f() { CMD; true; }; true && f && true",
		"(CMD; true) \\\n && true",
		"x=$(CMD; echo 1) && true",
		"x=$(CMD; echo 1)/\"$(echo 2) 3\"; test \"$x\" = '1/2 3'",
		"x=$(CMD; echo 1) y=$(echo $x)$(echo 2) z=; test $y = 12",
		"x=(a $(CMD; echo b c) \"$(echo d e)\"); test ${#x[@]} = 4",
		"x=0; f() { local -r x=$(CMD\necho $x) y=`echo 2`; test $x$y = 02; }; f",
		"readonly x=$(y=$(CMD)$(true); echo '1  *'); test \"$x\" = '1  *'",
		"x=$(CMD && echo 2 || echo 2.5)\ntest $((x * 8)) -gt 1 || exit 1; true",
		"eval \"$(CMD; echo x=1)\"; test $x = 1",
		"for x in a $(CMD; echo b c); do y=$y$x; done >/dev/null; test $y = abc",
		"true && for x in $(CMD); do true; done",
		"! CMD | grep -q x",
		"! CMD 2>&1 | grep x >/dev/null && true",
		"! CMD | grep x <<END || exit 1\ny\nEND",
		"CMD && touch f || true; ! grep -q x f 2>/dev/null",
		"if sh -c 'CMD || echo error; exit 1' | cat |& grep -q error; then failed=1; fi; test -z \"$failed\"",
		"if sh -c 'CMD || echo error; seq 90000' | grep -q error; then exit 1; elif false; then exit 1; fi",
		"if ! 2>&1 sh -c 'CMD || echo error; exit 1' | grep error; then true; else exit 1; fi",
		"true && sh <<END \\\n | grep error && exit 1\nCMD || echo error; exit 1\nEND",
		"if ! sh -c 'echo ok; CMD' | grep ok; then exit 1; fi",
		"if sh -c 'echo ok; CMD' | grep ok; then true; else exit 1; fi",
		"export x=$(if sh -c 'CMD || echo error; exit 1' | grep error; then exit 1; fi)",
		"f() { ! sh -c 'CMD && exit 2; exit 127'; }; f",
		"true && export x=a$(CMD; echo 1) 2>&1; sh -c 'test $x = a1'",
	} {
		if !reachesItsEnd(t, strings.ReplaceAll(commands, "CMD", "true")) {
			t.Errorf("%q stopped without a failure", commands)
		}
		if reachesItsEnd(t, strings.ReplaceAll(commands, "CMD", "false")) {
			t.Errorf("%q went on after a failure", commands)
		}
	}
}

func TestAStepGoesOnAfterAFailureThatItAllowsFor(t *testing.T) {
	for _, commands := range []string{
		"false || true",
		"false && true || true",
		"false && true &",
		"if false && true; then false; fi",
		"for c in false true; do $c && break; done; $c",
		"[ -e gone ] && { echo it is there; exit 1; }",
		"if true; then false && exit 1; else true && true; fi",
		"f() { [ -e gone ] && touch gone; }; if f; then false; fi",
		"f() { false && true; echo 1; }; f || true",
		"! ls gone 2>/dev/null",
		"if ! false | grep x; then true; else false; fi",
		"for ((i = 0; i < $(false; echo 1); i++)); do true; done",
		"set +e; false && true; s=$?; set -e; test $s = 1",
		"test \"$(false; echo 1)\" = 1",
		"x=$(false; echo 1) || true",
		"echo 1 >f; x=$(<f); test $x = 1",
		"set +e; false; export s=$? x=$(true); set -e; test $s = 1",
		"2>/dev/null x=$(true) y=$(true)",
		"x=1; export y=${x:-$(false)}",
		"for c in false false; do $c && exit $((1)); done",
		"set +e; true | false\ntest $((PIPESTATUS[0])) = 0 && test ${PIPESTATUS[0]}; set -e",
		"set +e; false && exit 1 && true; false && touch f && touch f; set -e; test ! -e f",
		"export x; export y=1 z=2; export -n y",
	} {
		if !reachesItsEnd(t, commands) {
			t.Errorf("%q stopped", commands)
		}
	}
}

func TestATestBeforeAndAndIsRefusedUnlessItsMeaningIsClear(t *testing.T) {
	for commands, isRefused := range map[string]bool{
		"true\n[ -d x ] && cd x\ntrue":                true,
		"true\ntest -d x && cd x && ls\ntrue":         true,
		"true\n[[ -d x ]] && [ -d y ] && cd x\ntrue":  true,
		"for x in a b; do\n(( x )) && echo $x\ndone":  true,
		"true\n[ -d x ] && cd x":                      false,
		"true\ncd x && [ -d y ] && cd y\ntrue":        false,
		"true\n[ -d x ] && cd x || echo none\n\ntrue": false,
	} {
		_, err := Harden(commands)
		if isRefused != (err != nil) || (isRefused && !strings.Contains(err.Error(), "line 2")) {
			t.Errorf("%q: %v", commands, err)
		}
	}
}

func TestALoopOfRetriesIsRefusedUnlessItCanFail(t *testing.T) {
	for commands, isRefused := range map[string]bool{
		"for i in 1 2; do up && break; sleep 1; done":                       true,
		"for i in 1 2; do if up; then break; fi; sleep 1; done\necho ready": true,
		"until up; do (( ++n > 5 )) && break; sleep 1; done >log":           true,
		"f() { while (( n++ < 5 )); do up && break; sleep 1; done; }; f":    true,
		"for i in 1 2; do up && break; sleep 1; done\n[ -e f ] || exit 1":   false,
		"for i in 1 2; do up && break; [ $i = 2 ] && exit 1; sleep 1; done": false,
		"for i in 1 2; do up && break; done; test -d /tmp":                  true,
		"while ! up && [ $n -lt 5 ]; do n=$((n + 1)); sleep 1; done":        true,
		"until up || (( ++n > 5 )); do sleep 1; done":                       true,
		"f() { for i in 1 2; do up && return; sleep 1; done; }":             true,
		"f() { for i in 1 2; do up && return; done; echo no; return 1; }":   false,
		"for i in 1 2; do up && exit 0; sleep 1; done":                      true,
		"while true; do up && break; sleep 1; done":                         false,
		"for h in a b; do while :; do up && break; done; done":              false,
		"for i in 1 2; do up && ok=1 && break; done; ls; [ \"$ok\" ]":       false,
		"for i in 1 2; do [ -e out ] && break; sleep 1; done; cat out":      false,
		"for i in 1 2; do up && break; [ $i -lt 2 ]; done":                  false,
		"die() { exit 1; }; until up || (( ++n > 5 )); do ok || die; done":  false,
		"for i in 1 2; do up; sleep 1; done":                                false,
		"until up; do sleep 1; done":                                        false,
	} {
		_, err := Harden(commands)
		if isRefused != (err != nil) || (isRefused && !strings.Contains(err.Error(), "step's wait")) {
			t.Errorf("%q: %v", commands, err)
		}
	}
}

func TestAConditionIsRefusedIfItWouldHeedOnlyItsLastCommand(t *testing.T) {
	const earlier = "build() { make; ./t; }; outer() { build; }; again() { again; }"
	for commands, isRefused := range map[string]bool{
		"{ make; ./t; } || { echo no; exit 1; }":                      true,
		"(cd x; make) || failed=1":                                    true,
		"outer || exit 1":                                             true,
		"if ! build; then exit 1; fi":                                 true,
		"until build; do sleep 1; done":                               true,
		"x=$(make; echo 1) || exit 1":                                 true,
		"for f in a b; do cc $f; done || exit 1":                      true,
		"f() { local s=$(squeue); [ -z \"$s\" ]; }; f && exit 1":      true,
		"run() { \"$@\" || exit 1; }; run build":                      true,
		"run() { \"$@\" || exit 1; }; run make":                       false,
		"run() { echo $1; \"$@\"; }; run build":                       false,
		"build || true":                                               false,
		"build && again || exit 1":                                    true,
		"again || exit 1":                                             false,
		"make || { cat log; rm x; exit 1; }":                          false,
		"(cd x && make) || exit 1":                                    false,
		"f() { local x=$1; echo $x; cd $x || return; make; }; f || g": false,
		"f() { make; s=$?; return $s; }; f || exit 1":                 false,
	} {
		_, err := Harden(commands, earlier)
		if isRefused != (err != nil) || (isRefused && !strings.Contains(err.Error(), "only the last")) {
			t.Errorf("%q: %v", commands, err)
		}
	}
}
