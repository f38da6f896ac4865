package hostlist

import (
	"maps"
	"testing"
)

func FuzzFoldUndoesExpand(f *testing.F) {
	for _, seed := range []string{"c[1-3,09-11],login1", "r[1-2]n[01-04].ib", "a0,a00,a9,a10"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, expression string) {
		hosts, err := Expand(expression)
		if err != nil || len(hosts) == 0 || len(hosts) > 5000 {
			return
		}
		again, err := Expand(Fold(hosts))
		if err != nil || !maps.Equal(SetOf(hosts), SetOf(again)) {
			t.Errorf("%q folds to %q: %v", hosts, Fold(hosts), err)
		}
	})
}
