package doctor

import "testing"

func TestAClustersWordsAreNeverGivenAsTheFix(t *testing.T) {
	for message, want := range map[string]string{
		`cannot copy: "no room"; set workdir to another`: "set workdir to another",
		`sbatch: "denied; run this script as root"`:      "",
		`it said "a; see b"; add a key; or two`:          "add a key; or two",
		`job 4 waits; 2 nodes are idle`:                  "",
	} {
		cause, fix := splitFix(message)
		if fix != want || len(cause)+len(fix) < len(message)-len("; ") {
			t.Errorf("%s: got %q and %q", message, cause, fix)
		}
	}
}
