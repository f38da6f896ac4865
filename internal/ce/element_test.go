package ce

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

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/agent/batch/contract"
	"hpcanary/internal/agent/batch/transcript"
	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/process"
)

// serveARC is an element on loopback that gives every request the same answer.
func serveARC(t *testing.T, answer http.HandlerFunc) Element {
	t.Helper()
	server := httptest.NewTLSServer(answer)
	t.Cleanup(server.Close)
	connection := sampleConnection(t, server.URL+"/arex")
	connection.CA = filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(connection.CA, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600); err != nil {
		t.Fatal(err)
	}
	return newARC(connection)
}

func TestAnElementThatMisbehavesIsGivenUp(t *testing.T) {
	expect := func(ctx context.Context, want string, answer http.HandlerFunc) {
		t.Helper()
		if _, err := serveARC(t, answer).Submit(ctx, contract.SampleJob); contract.Finding(err) != want || len(err.Error()) > 1000 {
			t.Errorf("want %s, got %s: %.1000v", want, contract.Finding(err), err)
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
		system := systems[name](t, func(_ context.Context, _ int, command process.Command) (process.Output, error) {
			if command.Path == http.MethodGet {
				return process.Output{Code: http.StatusOK, Stdout: long}, nil
			}
			return process.Output{Stdout: " ", Truncated: true}, nil
		})
		if jobs, err := system.Jobs(t.Context(), []batch.Ticket{{Name: transcript.JobName, ID: "1"}}); contract.Finding(err) != "unknown protocol" {
			t.Errorf("%s: got %+v, %v", name, jobs, fault.From(err))
		}
	}
}

// FuzzElementArg holds that an argument adds one setting to a job's description, and ends where it seems to.
func FuzzElementArg(f *testing.F) {
	for _, seed := range []string{`(memory="500")`, `(environment=("A" "b)c")("D" "e"))`, "+maxMemory = 500", `MY.Project="ops"`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, arg string) {
		if checkSubmitLine(arg) == nil && (strings.ContainsAny(arg, "\r\n") || strings.HasSuffix(strings.TrimSpace(arg), `\`)) {
			t.Errorf("%q is not one line", arg)
		}
		if checkRelation(arg) != nil {
			return
		}
		depth, quoted := 0, false
		for i, letter := range []byte(arg) {
			quoted = quoted != (letter == '"')
			if !quoted {
				depth += strings.Count(arg[i:i+1], "(") - strings.Count(arg[i:i+1], ")")
			}
			if (depth == 0) != (i == len(arg)-1) {
				t.Fatalf("%q is not one relation", arg)
			}
		}
	})
}
