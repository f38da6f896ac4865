package batch

import (
	"reflect"
	"strings"
	"testing"
	"time"
)

// FuzzArgs reads a site's arguments, one on each line. The arguments that ReadArgs keeps must hide
// nothing that the policy limits, so reading them again must change nothing.
func FuzzArgs(f *testing.F) {
	for _, seed := range []string{
		"--part=standard -N 4 -A ops --time=1:30:00 -Mbeta --exclusive",
		"-q long -ar 7 -l h_rt=0:10:0,h=c1 -soft -q fast -hard -pe smp 2",
		"-q a -l select=2:ncpus=4,walltime=10:00 -W group_list=x -v A=1",
		"-l nodes=2:ppn=4:ib,mem=1gb -A ops -h",
	} {
		f.Add(strings.ReplaceAll(seed, " ", "\n"))
	}
	f.Fuzz(func(t *testing.T, lines string) {
		for _, dialect := range dialects {
			first, err := dialect.ReadArgs(Request{Nodes: 1, Walltime: time.Minute, Args: strings.Split(lines, "\n")})
			if err != nil {
				continue
			}
			again, err := dialect.ReadArgs(first.Request)
			if err != nil || first.Nodes < 1 || first.Walltime <= 0 || !reflect.DeepEqual(first.Request, again.Request) {
				t.Errorf("%s reads %+v, and from that %+v, %v", dialect.Name, first, again, err)
			}
		}
	})
}
