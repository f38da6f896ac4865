package lab

import (
	"slices"
	"strings"
	"testing"

	"hpcanary/test/harness"
)

func sortedSet(hosts []string) []string {
	slices.Sort(hosts)
	return slices.Compact(hosts)
}

// The binary must expand each host list as the table says, and where the table says so, as Slurm itself does.
func TestLabHostListsExpandAsSlurmDoes(t *testing.T) {
	l := harness.NewLab(t)
	type validatedConfig struct {
		Clusters []struct{ Groups []struct{ Nodes []string } }
	}
	table := harness.ReadFromCheckout(t, "testdata/hostlists.tsv")
	rows := strings.Split(strings.TrimSpace(table), "\n")[1:]
	for _, row := range rows {
		fields := strings.Split(row, "\t")
		list := fields[0]
		expansion := fields[1]
		remark := fields[2]
		l.ConfigureCluster("groups: {g: '"+list+"'}", "port: {kind: tcp, targets: [127.0.0.1:1]}")
		validated := l.Run("validate", "--format=json")
		if expansion == "error" {
			if validated.Code != 3 || !strings.Contains(validated.Stderr, "hpcanary.yaml:4: clusters.lab.groups.g:") {
				t.Errorf("%s: %s", list, validated)
			}
			continue
		}
		if validated.Code != 0 {
			t.Fatalf("%s: %s", list, validated)
		}

		config := harness.Decode[validatedConfig](t, validated.Stdout)
		got := sortedSet(config.Clusters[0].Groups[0].Nodes)
		var want []string
		if expansion != "no hosts" {
			want = sortedSet(strings.Split(expansion, ","))
		}
		if !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", list, got, want)
		}

		if strings.HasPrefix(remark, "as Slurm") {
			printed := l.On("ctl", "scontrol show hostnames '"+list+"'")
			slurms := sortedSet(strings.Fields(printed))
			if !slices.Equal(got, slurms) {
				t.Errorf("%s: got %v, and Slurm %v", list, got, slurms)
			}
		}
	}
}
