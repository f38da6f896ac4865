package hostlist

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
)

func TestExpandVectors(t *testing.T) {
	table, err := os.ReadFile("../../../testdata/hostlists.tsv")
	if err != nil {
		t.Fatal(err)
	}
	for _, row := range strings.Split(strings.TrimSpace(string(table)), "\n")[1:] {
		fields := strings.Split(row, "\t")
		hosts, err := Expand(fields[0])
		want := strings.Split(fields[1], ",")
		switch {
		case err != nil:
			hosts = []string{"error"}
		case len(hosts) == 0:
			hosts = []string{"no hosts"}
		case strings.Contains(fields[2], "as a set"):
			slices.Sort(want)
		}
		if !slices.Equal(hosts, want) {
			t.Errorf("%s: got %v (%v), want %v", fields[0], hosts, err, want)
		}
	}
}

func TestHugeExpansionsAreRefused(t *testing.T) {
	for _, expression := range []string{"n[0-999999999999]", "a[1-9999]b[1-9999]", "a[1-200000],b[1-200000]"} {
		if _, err := Expand(expression); err == nil || !strings.Contains(err.Error(), "more than") {
			t.Errorf("%s: got %v", expression, err)
		}
	}
}

func TestFold(t *testing.T) {
	got := Fold([]string{"n10", "login", "n9", "n8", "n8", "c003", "c001", "n2-ib", "n1-ib", "g[1-3]", "g[1-4]"})
	if want := "c[001,003],g[1-3],g[1-4],login,n[8-10],n[1-2]-ib"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestFoldThenExpandGivesTheSameSet(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		var hosts []string
		for range random.IntN(40) {
			shape := []string{"n%d", "n%03d", "r1n%02d", "n%d-ib", "%d"}[random.IntN(5)]
			hosts = append(hosts, fmt.Sprintf(shape, random.IntN(120)), "n")
		}
		again, err := Expand(Fold(hosts))
		slices.Sort(again)
		slices.Sort(hosts)
		if err != nil || !slices.Equal(again, slices.Compact(hosts)) {
			t.Fatalf("%v came back as %v, %v", hosts, again, err)
		}
	}
}
