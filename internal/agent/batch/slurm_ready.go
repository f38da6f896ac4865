package batch

import (
	"context"
	"errors"
	"net"
	"path/filepath"
	"regexp"
	"time"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/process"
	"hpcanary/results"
)

// Ready asks this host's authentication daemon for a sign of life. Without that daemon, every client blames the controller.
func (s slurm) Ready(ctx context.Context) error {
	_, err := s.thisHost.Run(ctx, 0, process.Command{Path: "sbatch", Args: []string{"--version"}})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	sockets, _ := filepath.Glob(s.sackSockets)
	var dialer net.Dialer
	for _, socket := range sockets {
		conn, err := dialer.DialContext(ctx, "unix", socket)
		if err == nil { // Slurm authenticates by itself, even if the munge command is installed
			return conn.Close()
		}
	}
	output, err := s.thisHost.Run(ctx, 0, process.Command{Path: "munge", Args: []string{"--no-input"}})
	hasMunge := err == nil && output.Code == 0
	switch {
	case len(sockets) > 0 && !hasMunge:
		return fault.Fail(results.ReasonSubmitHost, results.PhaseSubmit, "sackd is down: nothing listens on "+sockets[0])
	case errors.Is(err, context.DeadlineExceeded):
		return fault.Fail(results.ReasonSubmitHost, results.PhaseSubmit, "munged gave no answer")
	case err == nil && !hasMunge && s.authenticates(ctx): // munge is installed, and not used
	case err == nil && !hasMunge:
		return fault.Fail(results.ReasonSubmitHost, results.PhaseSubmit, "munged is down: "+output.Complaint())
	case len(sockets) > 0: // the socket may be left from a trial of sackd, and only a real call can tell
		_, err = s.query(ctx, scontrolCalls, "scontrol", "show", "reservation")
		if fault.From(err) != nil && fault.From(err).Reason == results.ReasonSubmitHost {
			return err
		}
	}
	return nil // a site without the munge command authenticates in another way
}

// authenticates makes a real call. One that needs a dead munged never leaves this host.
func (s slurm) authenticates(ctx context.Context) bool {
	_, err := s.query(ctx, scontrolCalls, "scontrol", "show", "reservation")
	return err == nil
}

var slurmRelease = regexp.MustCompile(`(?m)^slurm\S* (\d\d\.\d\d)\.`)

// release returns that of this host's clients, such as "22.05", or "" if they do not say. Releases sort as text.
func (s slurm) release(ctx context.Context) string {
	output, _ := s.thisHost.Run(ctx, 0, process.Command{Path: "scontrol", Args: []string{"--version"}})
	match := slurmRelease.FindStringSubmatch(output.Stdout)
	if match == nil {
		return ""
	}
	return match[1]
}
