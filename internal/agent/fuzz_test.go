package agent

import (
	"strings"
	"testing"

	"hpcanary/internal/batch"
)

const fuzzToken = "0123456789abcdef"

// FuzzRequest only reads requests, and carries none out.
func FuzzRequest(f *testing.F) {
	for _, operation := range []string{
		`"follow": {"token": "T", "offset": 1}`, `"remove": {"tokens": ["T"]}`, `"survey": {"jobs": true, "sought": [{"name": "hpcanary-T", "id": "7"}]}`,
		`"measure": {"limit_ns": 1000000000, "storage": {"path": "/s/c", "mount": "/s", "bytes": 4096}}`,
		`"submit": {"token": "T", "nodes": 2, "walltime_ns": 60000000000, "node_list": "c[1-2]", "args": ["--qos=a"], "tasks": [{"limit_ns": 1000000000, "fabric": {"transport": "tcp", "bytes": 4096}}]}`,
	} {
		f.Add(strings.ReplaceAll(`{"protocol": 1, "nonce": "T", "limit_ns": 1000000000, "site": {"workdir": "/w", "batch": "slurm"}, `+operation+`}`, `T"`, fuzzToken+`"`))
	}
	f.Fuzz(func(t *testing.T, line string) {
		s := &server{}
		if s.decode([]byte(line), Protocol) != nil {
			return
		}
		var tokens []string
		if s.Submit != nil {
			tokens = append(tokens, s.Submit.Token)
			for _, name := range batch.Names() {
				dialect, _ := batch.Find(name)
				_, _ = dialect.ReadArgs(s.Submit.Request)
			}
		}
		if s.Follow != nil {
			tokens = append(tokens, s.Follow.Token)
		}
		if s.Remove != nil {
			tokens = append(tokens, s.Remove.Tokens...)
		}
		if strings.ContainsAny(strings.Join(tokens, ""), "./ \n'\"$") || s.Limit <= 0 {
			t.Errorf("it took the tokens %q and the limit %s", tokens, s.Limit)
		}
	})
}

func FuzzProof(f *testing.F) {
	f.Add(strings.ReplaceAll("T start c1 1.5\nT report {\"node\": \"c1\", \"task\": 0, \"results\": [{\"status\": \"pass\"}]}\nT beat {}\nnoise\nT end 0 2.%N\n", "T ", proofPrefix(fuzzToken)))
	f.Fuzz(func(t *testing.T, text string) {
		proof := ReadProof(fuzzToken, text)
		if (proof.Ended && !strings.Contains(text, fuzzToken)) || !(proof.Seconds >= 0) || len(Distinct(proof.Reports)) > len(proof.Reports) {
			t.Errorf("got %+v", proof)
		}
	})
}
