package batch

import (
	"context"
	"regexp"
	"strings"
	"time"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

var pbsFamilyDisturbs = disturbsByPrefix("PBS_(DPREFIX|JOBID|NODEFILE|NODENUM|ENVIRONMENT)$", "PBS_O_", "PBS_QSTAT_", "PBSDEBUG$")

const pbsFamilyMPILauncher = `mpirun --hostfile "$PBS_NODEFILE" --map-by ppr:1:node`

var (
	pbsFamilyReceipt = regexp.MustCompile(`(?m)^(\d+(?:\.[A-Za-z0-9][\w.-]*)?)\s*$`)
	jobIsOver        = anyOf(`Unknown Job Id`, `Job has finished`, `not configured to maintain job history`, `nonexistent job id`)
)

// The exit statuses of a client that was asked about a job that is over.
const (
	statusFinished   = 35
	statusUnknownJob = 153
)

func submitPBSFamily(ctx context.Context, c client, args []string, script string, job demand) (Receipt, error) {
	receipt, err := c.submit(ctx, process.Command{Path: "qsub", Args: args, Stdin: script}, pbsFamilyReceipt)
	return receipt, weighRefusal(ctx, c, err, job)
}

// queryPBSFamily runs a command, and forgives only errors which say that a job is over. It reads every
// error line, because the status tells of the last one alone, and some clients print one and exit with 0.
func queryPBSFamily(ctx context.Context, c client, calls int, name string, args ...string) (text string, someOver bool, err error) {
	output, err := c.run(ctx, calls, process.Command{Path: name, Args: args})
	failed := false
	for line := range strings.Lines(output.Stderr) {
		switch {
		case jobIsOver.MatchString(line):
			someOver = true
		case isErrorLine(name, line):
			failed = true
		}
	}
	statusMeansOver := output.Code == statusFinished || output.Code == statusUnknownJob
	switch {
	case failed:
		output.Code = max(output.Code, 1)
	case someOver && statusMeansOver:
		output.Code = 0
	}
	text, err = c.stdoutOf(name, output, err)
	return text, someOver, err
}

// isErrorLine tells a command's own error from a wrapper's banner.
func isErrorLine(command, line string) bool {
	source, _, hasSource := strings.Cut(line, ": ")
	isFromCommand := hasSource && (source == command || strings.HasSuffix(source, "/"+command))
	return isFromCommand || strings.Contains(line, "connect to")
}

// queryRecords is for a query that always has an answer, so it takes an empty one as unreadable.
func queryRecords(ctx context.Context, c client, heading, name string, args ...string) ([]record, error) {
	text, _, err := queryPBSFamily(ctx, c, 1, name, args...)
	if err != nil {
		return nil, err
	}
	records := readRecords(text, heading)
	if len(records) == 0 {
		return nil, UnreadableError(name, text)
	}
	return records, nil
}

func queryServer(ctx context.Context, c client) (record, error) {
	servers, err := queryRecords(ctx, c, "Server: ", "qstat", "-B", "-f")
	if err != nil {
		return record{}, err
	}
	return servers[0], nil
}

var queuedCount = regexp.MustCompile(`Queued:(\d+)`)

func loadPBSFamily(ctx context.Context, c client) (Load, error) {
	started := time.Now()
	server, err := queryServer(ctx, c)
	if err != nil {
		return Load{}, err
	}
	load := Load{ResponseSeconds: units.Elapsed(time.Since(started))}
	if match := queuedCount.FindStringSubmatch(server.get("state_count")); match != nil {
		load.Gauges.Set("backlog", float64(leadingNumber(match[1])))
	}
	return load, nil
}

// refuseOtherSystem fails if qstat prints a version line that starts as the other system's does.
// The commands of PBS and Torque have the same names, and other meanings.
func refuseOtherSystem(ctx context.Context, c client, other, otherVersionPrefix string) error {
	output, err := c.run(ctx, 0, process.Command{Path: "qstat", Args: []string{"--version"}})
	if err != nil {
		return err
	}
	lines := "\n" + output.Stdout + "\n" + output.Stderr
	if strings.Contains(lines, "\n"+otherVersionPrefix) {
		message := "the qstat on this host is another system's; give the cluster batch: " + other
		return fault.Unknown(results.ReasonAgent, results.PhaseSubmit, message)
	}
	return nil
}
