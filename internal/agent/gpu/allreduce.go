package gpu

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

const (
	// AllReduceProgram is the name that both nccl-tests and rccl-tests give it.
	AllReduceProgram = "all_reduce_perf"
	// UsualAllReduceBytes is near the size at which the fastest links level off.
	UsualAllReduceBytes = 256 << 20
)

// AllReduceArgs ask for two sizes, the smallest for the latency and then bytes, with every value checked.
func AllReduceArgs(bytes, gpus int) string {
	const smallest = 8
	bytes = max(bytes, 2*smallest)
	return fmt.Sprintf("-b %d -e %d -i %d -g %d -w 2 -n 5 -c 1", smallest, bytes, bytes-smallest, gpus)
}

// AllReduce is what all_reduce_perf printed.
type AllReduce struct {
	// Tables is more than one if its ranks did not find each other, and so each ran alone.
	Tables int
	// Hosts are those of its ranks, each once.
	Hosts []string
	// Latency is in seconds, at the smallest size. Bandwidth is the bus's, in bytes a second, at the largest.
	Latency, Bandwidth float64
	// Wrong counts the values that came out wrong, or the sizes that had some.
	Wrong int
	// IsChecked means that it ran to its end, and compared its values with the right ones.
	IsChecked bool
}

var (
	rankLine    = regexp.MustCompile(`^#\s+Rank\s+\d+ .*? on\s+(\S+) device`)
	columnsLine = regexp.MustCompile(`^#\s+size\s+count\s`)
	boundsLine  = regexp.MustCompile(`^# Out of bounds values\s*: (\d+)`)
)

// ReadAllReduce goes by the table's heading, since versions and options differ in their columns.
// It ignores the closing average, which is over all sizes.
func ReadAllReduce(output string) (found AllReduce) {
	var columns []string
	var isUnchecked, hasEnded bool
	for line := range strings.Lines(output) {
		if rank := rankLine.FindStringSubmatch(line); rank != nil && !slices.Contains(found.Hosts, rank[1]) {
			found.Hosts = append(found.Hosts, rank[1])
		}
		if columnsLine.MatchString(line) {
			columns = strings.Fields(line)[1:]
			found.Tables++
		}
		if bounds := boundsLine.FindStringSubmatch(line); bounds != nil {
			wrong, _ := strconv.Atoi(bounds[1])
			found.Wrong = max(found.Wrong, wrong)
			hasEnded = true
		}
		if cells := strings.Fields(line); len(columns) > 0 && len(cells) >= len(columns) && isWholeNumber(cells[0]) {
			isUnchecked = !found.readRow(columns, cells) || isUnchecked
		}
	}
	found.IsChecked = hasEnded && !isUnchecked
	return found
}

func isWholeNumber(text string) bool {
	_, err := strconv.ParseUint(text, 10, 64)
	return err == nil
}

// readRow takes the figures of the out-of-place run, which comes first. It reports whether that run's values were checked.
func (a *AllReduce) readRow(columns, cells []string) (isChecked bool) {
	first := func(names ...string) (float64, bool) {
		at := slices.IndexFunc(columns, func(column string) bool { return slices.Contains(names, column) })
		if at < 0 {
			return 0, false
		}
		value, err := strconv.ParseFloat(cells[at], 64)
		return value, err == nil && value >= 0 && value < 1e15
	}
	if microseconds, isKnown := first("time"); isKnown && a.Latency == 0 {
		a.Latency = units.Measured(microseconds / 1e6)
	}
	if gigabytes, isKnown := first("busbw"); isKnown {
		a.Bandwidth = units.Measured(gigabytes * 1e9)
	}
	for i, column := range columns {
		if wrong, _ := strconv.ParseFloat(cells[i], 64); column == "#wrong" && wrong >= 1 && wrong < 1e15 {
			a.Wrong += int(wrong)
		}
	}
	_, isChecked = first("#wrong", "error")
	return isChecked
}

// IsMeasured reports whether the run proves anything.
func (a AllReduce) IsMeasured() bool { return a.IsChecked && a.Bandwidth > 0 }

// Complaint says that values were wrong.
func (a AllReduce) Complaint() string {
	return "an all-reduce gave " + plaintext.Plural(a.Wrong, "wrong value")
}

// runAllReduce tests the links among the node's own GPUs.
func (r *run) runAllReduce(ctx context.Context) {
	isAskedFor := r.AllReduce != ""
	line := r.AllReduce
	if path := findProgram(AllReduceProgram); line == "" && path != "" {
		line = process.Quote(path)
	}
	isSpared := func(one *card) bool { return one.isInUse || one.isSplit }
	switch {
	case r.ignores(partAllReduce), r.proven < 2 && !isAskedFor:
		return
	case line == "":
		r.gaps = append(r.gaps, "traffic between the GPUs, for lack of "+AllReduceProgram)
		return
	case r.proven < 2, slices.ContainsFunc(r.cards, isSpared) && !r.isConfined():
		r.gaps = append(r.gaps, "the all-reduce, since the job has no two GPUs to itself")
		return
	}
	command := process.Command{Path: "/bin/sh", Args: []string{"-c", line + " " + AllReduceArgs(UsualAllReduceBytes, r.proven)}}
	output, hasEnded := r.runSiteTool(ctx, siteTool{part: partAllReduce, command: command, isAskedFor: isAskedFor, limit: r.Limit})
	found := ReadAllReduce(output.Stdout)
	switch {
	case found.Wrong > 0:
		r.note(nil, problem{
			status: results.Fail, reason: results.ReasonCorrupt, phase: results.PhaseAllReduce,
			what: found.Complaint() + " among its GPUs", next: "drain the node, and have its GPUs and their links looked at",
		})
	case !hasEnded:
	case output.Code == 0 && found.IsMeasured():
		r.result.Values.Set(results.ValueAllReduceRate, found.Bandwidth)
	case len(found.Hosts) > 0 && output.Code != 0: // it had found the GPUs, so it is fit to run here
		what := "an all-reduce among its GPUs failed: " + output.Complaint()
		r.note(nil, problem{status: results.Fail, reason: results.ReasonExit, phase: results.PhaseAllReduce, what: what, next: doRelink})
	default:
		r.noteUnusable(partAllReduce, isAskedFor, output.Complaint())
	}
}
