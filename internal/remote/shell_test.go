package remote

import (
	"bytes"
	"strings"
	"testing"

	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

func TestOnlyAReplyMayBeALongLine(t *testing.T) {
	var lengths []int
	output := newOutput(func(line string) bool {
		lengths = append(lengths, len(line))
		return false
	})
	output.replyPrefix = []byte("reply ")
	for _, piece := range []string{strings.Repeat("x", 1<<20), "\nrep", "ly " + strings.Repeat("x", 1<<20) + "\nreply "} {
		_, _ = output.Write([]byte(piece))
	}
	_, _ = output.Write(bytes.Repeat([]byte("x"), longestReply))
	if len(lengths) != 3 || lengths[0] != longestLine || lengths[1] != len("reply ")+1<<20 || lengths[2] != longestReply {
		t.Errorf("got lines of %v", lengths)
	}
}

func TestAProgramThatCannotStartIsNoFaultOfTheCluster(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	_, _, err := proveByToken(t.Context(), viaSystemSSH(t, "127.0.0.1:1"), Node{}, false)
	if got := fault.From(err); got.Status != results.Unknown || got.Reason != results.ReasonProber {
		t.Errorf("got %+v", got)
	}
}
