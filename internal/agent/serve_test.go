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
)

// requestFor writes a request. The operation is empty, or JSON that starts with a comma.
func requestFor(workdir, operation string) string {
	const header = `"protocol": 1, "nonce": "` + sampleToken + `", "limit_ns": 60000000000`
	site := `"site": {"workdir": "` + workdir + `", "batch": "slurm"}`
	return "{" + header + ", " + site + operation + "}\n"
}

// endless is a reader that repeats one byte for ever.
type endless byte

func (e endless) Read(data []byte) (int, error) {
	for i := range data {
		data[i] = byte(e)
	}
	return len(data), nil
}

func TestGarbageIsNoRequest(t *testing.T) {
	for _, in := range []io.Reader{endless('['), endless(' '), rand.Reader, strings.NewReader("")} {
		var out strings.Builder
		err := Serve(in, &out, "")
		if err == nil || err.Error() != OnlyRequests || out.Len() > 0 {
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
		err := Serve(in, io.Discard, "")
		if err == nil || time.Since(started) != clientTimeout {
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

func TestAHugeProofIsReadInParts(t *testing.T) {
	const size = 1 << 30 // the file is sparse
	workdir := t.TempDir()
	path := filepath.Join(workdir, jobName(sampleToken), proofFile)
	if err := os.Mkdir(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	proof, err := os.Create(path)
	if err != nil {
		t.Fatal(err)
	}
	defer proof.Close()
	if err := proof.Truncate(size); err != nil {
		t.Fatal(err)
	}
	expect := func(offset, want string) {
		t.Helper()
		var out strings.Builder
		request := requestFor(workdir, `, "follow": {"token": "`+sampleToken+`", "offset": `+offset+`}`)
		err := Serve(strings.NewReader(request), &out, "")
		if err != nil || !strings.Contains(out.String(), want) {
			t.Errorf("want %s, got %.200s, %v", want, out.String(), err)
		}
	}
	expect("0", `"next":1048576}`)
	expect("-1", `"status":"unknown"`)
	s := &server{Request: Request{Site: Site{Workdir: workdir}}}
	if !s.isUnfinished(sampleToken) {
		t.Error("a proof without an end was taken as finished")
	}
	endLine := "\n" + proofPrefix(sampleToken) + "end 0 2.5\n"
	_, err = proof.WriteAt([]byte(endLine), size)
	if err != nil || s.isUnfinished(sampleToken) {
		t.Errorf("its end was not seen: %v", err)
	}
}
