package gpu

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/process"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// xidWindow is how long an Xid stands against a GPU that works again.
const xidWindow = time.Hour

type xid struct {
	reason     results.Reason
	what, next string
}

// fatalXids are the errors that are the hardware's or the driver's. Others are a user's program's, or have been mended.
var fatalXids = map[string]xid{
	"48":  {results.ReasonECC, "a double-bit ECC error", doReset},
	"62":  {results.ReasonDriver, "a halt of its controller", doReset},
	"64":  {results.ReasonECC, "a remapping that failed", doReplace},
	"74":  {results.ReasonLink, "an NVLink error", doRelink},
	"79":  {results.ReasonMissing, "a fall off the bus", doReseat},
	"95":  {results.ReasonECC, "an uncontained ECC error", doReset},
	"119": {results.ReasonDriver, "a timeout of its firmware", doReboot},
	"120": {results.ReasonDriver, "an error of its firmware", doReboot},
	"140": {results.ReasonECC, "an ECC error that was not recovered", doReset},
}

var (
	logLine = regexp.MustCompile(`^(?:<\d+>)?\[\s*(\d+\.\d+)\](.*)`)
	xidText = regexp.MustCompile(`(S?Xid) \((?:PCI:)?([^)]*)\): (\d+),(.*)`)
	isFatal = regexp.MustCompile(`\bFatal\b`)
	fellOff = regexp.MustCompile(`NVRM: GPU (?:at )?(\S+?):? (?:GPU )?has fallen off the bus`)
)

// readXids does not call the driver, so it also runs after a hang, which it may explain.
func (r *run) readXids(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	output, err := process.Run(ctx, process.Command{Path: "dmesg"})
	var now unix.Timespec
	if err != nil || output.Code != 0 || unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) != nil {
		return
	}
	r.judgeLog(output.Stdout, time.Duration(now.Nano()))
}

// judgeLog takes the kernel's log, whose times count from the boot.
func (r *run) judgeLog(log string, uptime time.Duration) {
	for line := range strings.Lines(log) {
		entry := logLine.FindStringSubmatch(line)
		if entry == nil {
			continue
		}
		r.hasReadLog = true
		seconds, _ := strconv.ParseFloat(entry[1], 64)
		age := max(uptime-time.Duration(seconds*float64(time.Second)), 0)
		if age < xidWindow {
			r.judgeLogEntry(entry[2], age)
		}
	}
}

func (r *run) judgeLogEntry(text string, age time.Duration) {
	match := xidText.FindStringSubmatch(text)
	if fall := fellOff.FindStringSubmatch(text); match == nil && fall != nil {
		match = []string{"", "Xid", fall[1], "79", ""}
	}
	if match == nil {
		return
	}
	kind, bus, code, detail := match[1], findBusID(match[2]), match[3], match[4]
	known, isListed := fatalXids[code]
	isOfSwitch := kind == "SXid"
	if !isListed || isOfSwitch {
		isOfLink := isOfSwitch || (len(code) == 3 && code >= "144" && code <= "150")
		if !isOfLink || !isFatal.MatchString(detail) {
			return
		}
		known = xid{results.ReasonLink, "a fatal link error", doRelink}
	}
	what := fmt.Sprintf("%s %s, %s, was logged %s ago", kind, code, known.what, units.FormatWholeSeconds(age))
	on := r.findCard(bus)
	if on == nil {
		what += " at " + plaintext.Line(bus, 20)
	}
	r.note(on, failure(known.reason, partXid, what, known.next))
}
