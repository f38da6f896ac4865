package agent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/agent/payload"
	"hpcanary/internal/lib/process"
)

// collect reads what the nodes have reported, for a job whose script will not.
func (s *server) collect(reply *Reply) error {
	const most = 16 << 20
	var all []byte
	for rank := 0; len(all) < most; rank++ {
		text, err := readLines(s.Site.Workdir, filepath.Join(batch.NamePrefix+s.Follow.Token, fmt.Sprint(reportFile, rank)), 0)
		if errors.Is(err, fs.ErrNotExist) {
			break
		}
		if err != nil {
			return payload.FileFault(err, "run")
		}
		beat, _ := readLines(s.Site.Workdir, filepath.Join(batch.NamePrefix+s.Follow.Token, fmt.Sprint(beatFile, rank)), 0) // only a soak has one
		beat, _, _ = bytes.Cut(beat, []byte("\n"))
		all = append(append(append(all, text...), beat...), '\n')
	}
	reply.Proof = &ProofPart{Text: string(all)}
	return nil
}

// follow opens the file afresh for each look, which is what makes NFS check it.
func (s *server) follow(ctx context.Context, reply *Reply) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(s.hangup, stop)()
	reply.Proof = &ProofPart{Next: s.Follow.Offset}
	for pause := 10 * time.Millisecond; ; pause = min(pause+pause/8, 500*time.Millisecond) {
		text, err := readLines(s.Site.Workdir, filepath.Join(batch.NamePrefix+s.Follow.Token, proofFile), s.Follow.Offset)
		if errors.Is(err, fs.ErrNotExist) {
			reply.Proof.Gone = true
			return nil
		}
		if err != nil {
			return payload.FileFault(err, "run")
		}
		reply.Proof.Text = string(text)
		reply.Proof.Next = s.Follow.Offset + int64(len(text))
		if len(text) > 0 || !process.Pause(ctx, pause) {
			return nil
		}
	}
}

// readLines leaves a line that is still being written for the next time.
func readLines(workdir, name string, offset int64) ([]byte, error) {
	const most = 1 << 20
	file, err := os.OpenInRoot(workdir, name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.NewSectionReader(file, offset, most))
	if end := bytes.LastIndexByte(text, '\n') + 1; end > 0 || len(text) < most {
		text = text[:end]
	}
	return text, err
}
