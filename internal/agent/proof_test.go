package agent

import (
	"testing"
)

func TestReadProofBelievesOnlyItsOwnToken(t *testing.T) {
	expect := func(text string, ended bool, reports int) {
		t.Helper()
		if got := ReadProof("aa", text); got.Ended != ended || len(got.Reports) != reports {
			t.Errorf("got %+v", got)
		}
	}
	expect("hpcanary aa start c1 1.5\nsrun: note\nhpcanary aa report {\"node\":\"c1\"}\nhpcanary aa end 0 2.%N\n", true, 1)
	expect("hpcanary bb start c1 1\nhpcanary bb report {}\nhpcanary bb end 0 2\n", false, 0)
	expect("hpcanary aa end 0 2\n", false, 0)
	expect("hpcanary aa start c1 1\nhpcanary aa report {\"node\nhpcanary aa end\n", false, 0)
}
