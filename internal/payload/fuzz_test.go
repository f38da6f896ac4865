package payload

import (
	"testing"

	"hpcanary/internal/process"
)

func FuzzWhatCommandsPrint(f *testing.F) {
	f.Add("DISK OK | 'a b'=1.5ms;2;3 c=U\nmore | d=5KB", 0)
	f.Add("pair 0 1 0.000002 1200000000\n", 2)
	f.Fuzz(func(t *testing.T, stdout string, code int) {
		if finding, _ := readPlugin(process.Output{Stdout: stdout, Code: code}); !finding.Status.Valid() || (finding.Status.Up() && code != 0 && code != 1) {
			t.Errorf("got %+v", finding)
		}
		_, _ = readMPI(stdout, 2)
	})
}
