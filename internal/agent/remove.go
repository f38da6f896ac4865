package agent

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"hpcanary/internal/agent/batch"
	"hpcanary/internal/lib/process"
)

// remove deletes the folders of jobs, after cancelling the jobs where that is needed.
func (s *server) remove(ctx context.Context, reply *Reply) error {
	if s.Remove.Unfollowed > 0 {
		reply.Kept = s.spareFollowed()
		if len(s.Remove.Tokens) == 0 {
			return nil
		}
	}
	if s.mustCancel() {
		if err := s.cancel(ctx); err != nil {
			return err
		}
	}
	var failures []error
	for _, token := range s.Remove.Tokens {
		cleanUpJourneys(ctx, s.folderOf(token))
		failures = append(failures, removeFolder(ctx, s.folderOf(token)))
	}
	return errors.Join(failures...)
}

// spareFollowed leaves in the request only the jobs whose folders show that their prober has stopped following them.
func (s *server) spareFollowed() (hasKept bool) {
	s.Remove.Tokens = slices.DeleteFunc(s.Remove.Tokens, func(token string) bool {
		info, err := os.Stat(s.folderOf(token))
		isFollowed := err == nil && time.Since(info.ModTime()) < s.Remove.Unfollowed
		hasKept = hasKept || isFollowed
		return err != nil || isFollowed
	})
	return hasKept
}

// noteFollowed dates a job's folder, by which another prober can tell that its own still lives.
func (s *server) noteFollowed(token string) {
	now := time.Now()
	_ = os.Chtimes(s.folderOf(token), now, now) // reading the proof says what is wrong with the folder
}

func (s *server) mustCancel() bool {
	if s.Remove.Cancel {
		return true
	}
	// A policy counts jobs by their folders, so no job may outlive its folder.
	return s.policy != nil && slices.ContainsFunc(s.Remove.Tokens, s.isUnfinished)
}

// removeFolder tries again for a second, because a job that is just ending may still hold or write a file.
func removeFolder(ctx context.Context, path string) error {
	const retries, pause = 10, 100 * time.Millisecond
	err := os.RemoveAll(path)
	for range retries {
		if err == nil || !process.Pause(ctx, pause) {
			break
		}
		err = os.RemoveAll(path)
	}
	return err
}

// isUnfinished reports whether the job has a proof without an end line.
// It reads only the tail of the proof, which a launcher's error messages can make very long.
func (s *server) isUnfinished(token string) bool {
	const tailBytes = 64 << 10
	info, err := os.Stat(filepath.Join(s.folderOf(token), proofFile))
	if err != nil {
		return false
	}
	offset := max(info.Size()-tailBytes, 0)
	tail, _ := s.readLines(token, proofFile, offset) // a proof that cannot be read shows no end
	return !strings.Contains(string(tail), "\n"+proofPrefix(token)+"end ")
}

// idFile holds the job's id, in its folder. With it the job can be cancelled even where a site lets us list no jobs.
const idFile = "id"

func (s *server) keepID(token, id string) {
	_ = os.WriteFile(filepath.Join(s.folderOf(token), idFile), []byte(id), 0o600) // without it, the job is found by name
}

// tickets lists the jobs to remove, with their ids where those are known.
func (s *server) tickets() (tickets []batch.Ticket) {
	for _, token := range s.Remove.Tokens {
		id, _ := os.ReadFile(filepath.Join(s.folderOf(token), idFile)) // an uncertain submit has left none
		tickets = append(tickets, batch.Ticket{Name: jobName(token), ID: string(jobIDPattern.Find(id))})
	}
	return tickets
}

// cancel finds the jobs by name, so that an id that now belongs to another job is never hit.
// It does without a listing only if the listing fails in words that are not the batch system's.
func (s *server) cancel(ctx context.Context) error {
	system, _, err := s.openBatch(ctx)
	if err != nil {
		return err
	}
	tickets := s.tickets()
	withIDs := slices.DeleteFunc(slices.Clone(tickets), func(ticket batch.Ticket) bool { return ticket.ID == "" })
	listed, err := system.Jobs(ctx, withIDs)
	dialect, _ := s.dialect() // it has just been opened
	if batch.IsUnexplained(err) && (dialect.CancelsByName || len(withIDs) == len(tickets)) {
		for _, ticket := range tickets {
			listed = append(listed, batch.Job{Name: ticket.Name, ID: ticket.ID})
		}
	} else if err != nil {
		return err
	}
	var jobs []batch.Job
	for _, job := range listed {
		if !job.State.Ended() && slices.Contains(s.Remove.Tokens, tokenOf(job.Name)) {
			jobs = append(jobs, job)
		}
	}
	if len(jobs) == 0 {
		return nil
	}
	return system.Cancel(ctx, jobs)
}
