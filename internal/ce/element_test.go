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

	"hpcanary/internal/agent/batch/contract"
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
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	if err := os.WriteFile(connection.CA, authority, 0o600); err != nil {
		t.Fatal(err)
	}
	return newARC(connection)
}

func TestAnElementThatMisbehavesIsGivenUp(t *testing.T) {
	expect := func(ctx context.Context, want string, answer http.HandlerFunc) {
		t.Helper()
		_, err := serveARC(t, answer).Submit(ctx, contract.SampleJob)
		if contract.Finding(err) != want || len(err.Error()) > 1000 {
			t.Errorf("want %s, got %s: %.1000v", want, contract.Finding(err), err)
		}
	}
	expect(t.Context(), "unknown protocol uncertain", func(w http.ResponseWriter, _ *http.Request) {
		var err error
		for err == nil {
			_, err = io.WriteString(w, strings.Repeat("<jobs>", 10_000))
		}
	})
	expect(t.Context(), "fail protocol uncertain", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, strings.Repeat("\x00\xff<\x1b[2J", 10_000))
	})
	ctx, giveUp := context.WithCancel(t.Context())
	expect(ctx, "unknown untested uncertain", func(w http.ResponseWriter, request *http.Request) {
		var err error
		for err == nil {
			_, writeErr := io.WriteString(w, " ")
			flushErr := http.NewResponseController(w).Flush()
			err = errors.Join(writeErr, flushErr, request.Context().Err())
			giveUp()
			process.Pause(request.Context(), time.Second)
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
		jobs, err := system.Jobs(t.Context(), sampleTicket("1"))
		if contract.Finding(err) != "unknown protocol" {
			t.Errorf("%s: got %+v, %v", name, jobs, fault.From(err))
		}
	}
}

// FuzzElementArg checks that an argument which is accepted adds exactly one setting to a job's description.
func FuzzElementArg(f *testing.F) {
	for _, seed := range []string{`(memory="500")`, `(environment=("A" "b)c")("D" "e"))`, "+maxMemory = 500", `MY.Project="ops"`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, arg string) {
		spansLines := strings.ContainsAny(arg, "\r\n") || strings.HasSuffix(strings.TrimSpace(arg), `\`)
		if checkSubmitLine(arg) == nil && spansLines {
			t.Errorf("%q is not one line", arg)
		}
		if checkRelation(arg) != nil {
			return
		}
		// The bracket that opens the relation must close at its last byte, and no sooner.
		depth := 0
		quoted := false
		for i, letter := range []byte(arg) {
			switch {
			case letter == '"':
				quoted = !quoted
			case letter == '(' && !quoted:
				depth++
			case letter == ')' && !quoted:
				depth--
			}
			isLast := i == len(arg)-1
			if (depth == 0) != isLast {
				t.Fatalf("%q is not one relation", arg)
			}
		}
	})
}
