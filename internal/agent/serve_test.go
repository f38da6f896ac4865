package agent

import (
	"crypto/rand"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"hpcanary/internal/agent/batch"
)

func requestFor(workdir, operation string) string {
	return `{"protocol": 1, "nonce": "` + fuzzToken + `", "limit_ns": 60000000000, "site": {"workdir": "` + workdir + `", "batch": "slurm"}` + operation + "}\n"
}

type endless byte

func (e endless) Read(data []byte) (int, error) {
	for i := range data {
		data[i] = byte(e)
	}
	return len(data), nil
}

func TestRubbishIsNoRequest(t *testing.T) {
	for _, in := range []io.Reader{endless('['), endless(' '), rand.Reader, strings.NewReader("")} {
		var out strings.Builder
		if err := Serve(in, &out, ""); err == nil || err.Error() != OnlyRequests || out.Len() > 0 {
			t.Errorf("got %q, %v", out.String(), err)
		}
	}
}

func TestASlowClientCannotKeepTheAgent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in, client := io.Pipe()
		go func() {
			for _, letter := range []byte(requestFor("/w", "")) {
				if _, err := client.Write([]byte{letter}); err != nil {
					return
				}
				time.Sleep(time.Second)
			}
			_ = client.Close()
		}()
		started := time.Now()
		if err := Serve(in, io.Discard, ""); err == nil || time.Since(started) != patience {
			t.Errorf("a byte a second gave %v after %s", err, time.Since(started))
		}
		_ = in.Close()

		unread, out := io.Pipe()
		defer unread.Close()
		if err := Serve(strings.NewReader(requestFor("/w", "")), out, ""); err == nil {
			t.Error("a reply that nobody took was counted as sent")
		}
	})
}

func TestAVastProofIsReadInParts(t *testing.T) {
	const size = 1 << 30 // of which the disk holds nothing
	workdir := t.TempDir()
	path := filepath.Join(workdir, batch.NamePrefix+fuzzToken, proofFile)
	if err := os.Mkdir(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	proof, err := os.Create(path)
	if err != nil || proof.Truncate(size) != nil {
		t.Fatal(err)
	}
	defer proof.Close()
	expect := func(offset, want string) {
		t.Helper()
		var out strings.Builder
		err := Serve(strings.NewReader(requestFor(workdir, `, "follow": {"token": "`+fuzzToken+`", "offset": `+offset+`}`)), &out, "")
		if err != nil || !strings.Contains(out.String(), want) {
			t.Errorf("want %s, got %.200s, %v", want, out.String(), err)
		}
	}
	expect("0", `"next":1048576}`)
	expect("-1", `"status":"unknown"`)
	s := &server{Request: Request{Site: Site{Workdir: workdir}}}
	if !s.isUnfinished(fuzzToken) {
		t.Error("a proof without an end was taken as finished")
	}
	if _, err := proof.WriteAt([]byte("\n"+proofPrefix(fuzzToken)+"end 0 2.5\n"), size); err != nil || s.isUnfinished(fuzzToken) {
		t.Errorf("its end was not seen: %v", err)
	}
}
