package batch

import (
	"context"
	"encoding/pem"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/hostlist"
	"hpcanary/internal/lib/process"
)

// serveARC is an element on loopback that gives every request the same answer.
func serveARC(t *testing.T, answer http.HandlerFunc) Element {
	t.Helper()
	server := httptest.NewTLSServer(answer)
	t.Cleanup(server.Close)
	door := sampleDoor(t, server.URL+"/arex")
	door.CA = filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(door.CA, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	return newARC(door)
}

func TestAnElementThatMisbehavesIsGivenUp(t *testing.T) {
	expect := func(ctx context.Context, want string, answer http.HandlerFunc) {
		t.Helper()
		if _, err := serveARC(t, answer).Submit(ctx, sampleJob); finding(err) != want || len(err.Error()) > 1000 {
			t.Errorf("want %s, got %s: %.1000v", want, finding(err), err)
		}
	}
	expect(t.Context(), "unknown protocol uncertain", func(w http.ResponseWriter, _ *http.Request) {
		for err := error(nil); err == nil; {
			_, err = io.WriteString(w, strings.Repeat("<jobs>", 10_000))
		}
	})
	expect(t.Context(), "fail protocol uncertain", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, strings.Repeat("\x00\xff<\x1b[2J", 10_000))
	})
	ctx, giveUp := context.WithCancel(t.Context())
	expect(ctx, "unknown untested uncertain", func(w http.ResponseWriter, request *http.Request) {
		for err := error(nil); err == nil; process.Pause(request.Context(), time.Second) {
			_, err = io.WriteString(w, " ")
			err = errors.Join(err, http.NewResponseController(w).Flush(), request.Context().Err())
			giveUp()
		}
	})
}

func TestTheStartOfALongAnswerIsNotTakenForTheWhole(t *testing.T) {
	long := "FINISHED" + strings.Repeat(" ", longestAnswer)
	for _, name := range []string{"arc", "htcondor"} {
		system := contractors(t)[name](func(_ context.Context, _ int, command process.Command) (process.Output, error) {
			if command.Path == http.MethodGet {
				return process.Output{Code: http.StatusOK, Stdout: long}, nil
			}
			return process.Output{Stdout: " ", Truncated: true}, nil
		})
		if jobs, err := system.Jobs(t.Context(), []Ticket{{sampleName, "1"}}); finding(err) != "unknown protocol" {
			t.Errorf("%s: got %+v, %v", name, jobs, fault.From(err))
		}
	}
}

func TestRubbishNamesNoMoreNodesThanAMachineCanHave(t *testing.T) {
	const vast = "n[1-150000]"
	machine := Machine{NodeSets: []NodeSet{{Names: vast}, {Names: vast}, {Names: vast}, {Names: vast}}}
	exited, _ := slurmDialect.Blame(strings.Repeat("srun: error: "+vast+": task 0: Exited with exit code 1\n", 4))
	if nodes := machine.NodesFor("", time.Minute); max(len(nodes), len(exited)) > 2*hostlist.MaxHosts {
		t.Errorf("got %d and %d nodes", len(nodes), len(exited))
	}
}

func TestALongWrappedValueIsJoinedOnce(t *testing.T) {
	const lines = 5000
	text := "c1\n    jobs = 0" + strings.Repeat("\n\t,1", lines) + "\n"
	var stanzas []stanza
	if allocations := testing.AllocsPerRun(1, func() { stanzas = readStanzas(text, "") }); allocations > lines/10 || len(stanzas[0].list("jobs")) != lines+1 {
		t.Errorf("%v allocations gave %.100v", allocations, stanzas)
	}
}
