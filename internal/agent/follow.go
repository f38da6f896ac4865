package agent

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"hpcanary/internal/agent/payload"
	"hpcanary/internal/lib/process"
	"hpcanary/results"
)

// follow waits until the job's proof has new lines, the time is up, or the client hangs up.
// It opens the file afresh for each poll, because that is what makes NFS check it for changes.
func (s *server) follow(ctx context.Context, reply *Reply) error {
	const firstPause, longestPause = 10 * time.Millisecond, 500 * time.Millisecond
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stopWatching := context.AfterFunc(s.hangup, cancel)
	defer stopWatching()

	s.noteFollowed(s.Follow.Token)
	offset := s.Follow.Offset
	reply.Proof = &ProofPart{Next: offset}
	pause := firstPause
	for {
		text, err := s.readLines(s.Follow.Token, proofFile, offset)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			reply.Proof.Gone = true
			return nil
		case err != nil:
			return payload.FileFault(err, results.PhaseRun)
		case len(text) > 0:
			reply.Proof.Text = string(text)
			reply.Proof.Next = offset + int64(len(text))
			return nil
		}
		if !process.Pause(ctx, pause) {
			return nil
		}
		pause = min(pause+pause/8, longestPause)
	}
}

// collectReports reads each node's reports and latest beat. It is for a job whose script has not
// copied them into the proof, because it is still running or was cut short.
func (s *server) collectReports(reply *Reply) error {
	const mostBytes = 16 << 20
	var all []byte
	for rank := 0; len(all) < mostBytes; rank++ {
		reports, err := s.readLines(s.Follow.Token, reportFile(rank), 0)
		if errors.Is(err, fs.ErrNotExist) {
			break
		}
		if err != nil {
			return payload.FileFault(err, results.PhaseRun)
		}
		beat, _ := s.readLines(s.Follow.Token, beatFile(rank), 0) // most payloads have no beat file
		beat, _, _ = bytes.Cut(beat, []byte("\n"))
		all = append(all, reports...)
		all = append(all, beat...)
		all = append(all, '\n')
	}
	reply.Proof = &ProofPart{Text: string(all)}
	return nil
}

// readLines reads up to a mebibyte from a file in a job's folder.
// It leaves a line that is still being written for the next time.
func (s *server) readLines(token, name string, offset int64) ([]byte, error) {
	const mostBytes = 1 << 20
	file, err := os.OpenInRoot(s.Site.Workdir, filepath.Join(jobName(token), name))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.NewSectionReader(file, offset, mostBytes))
	end := bytes.LastIndexByte(text, '\n') + 1
	if end == 0 && len(text) == mostBytes {
		return text, err // a line this long is passed on in parts, or the reader would never get past it
	}
	return text[:end], err
}
