package gpu

import (
	"context"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/process"
	"hpcanary/results"
)

// nvidia reads nvidia-smi.
type nvidia struct {
	*run
	path string
	// fields are those that this driver has not refused.
	fields []field
	// hasListed means that the first reading has been taken.
	hasListed bool
}

func newNVIDIA(r *run, path string) *nvidia {
	return &nvidia{run: r, path: path, fields: slices.Clone(queriedFields)}
}

func (n *nvidia) smi(ctx context.Context, args ...string) (process.Output, bool) {
	return n.call(ctx, results.PhaseGPUHealth, process.Command{Path: n.path, Args: args})
}

func (n *nvidia) list(ctx context.Context) bool {
	output, hasEnded := n.query(ctx)
	if !hasEnded {
		return false
	}
	n.hasListed = true
	if len(n.cards) == 0 {
		return n.explainNoRows(output)
	}
	if slices.ContainsFunc(n.cards, func(one *card) bool { return one.isSplit }) {
		n.countInstances(ctx)
	}
	return true
}

func (n *nvidia) sample(ctx context.Context) {
	output, hasEnded := n.query(ctx)
	if hasEnded && output.Code != 0 && output.Code != exitBadInfoROM && !n.hasFailed() {
		n.note(nil, failure(results.ReasonDriver, "", "nvidia-smi stopped working under load: "+output.Complaint(), doReboot))
	}
}

func (n *nvidia) finish(ctx context.Context) {
	if !slices.Contains(n.fields, fieldRemapPending) { // before driver 590 they have a query of their own
		columns := []field{"gpu_bus_id", fieldRemapPending, fieldRemapFailure}
		output, _ := n.smi(ctx, "--query-remapped-rows="+joinFields(columns), csvFormat)
		for _, found := range readRows(output.Stdout, columns) {
			if on := n.findCard(findBusID(found["gpu_bus_id"])); on != nil {
				n.judgeRemapping(on, found)
			}
		}
	}
	output, _ := n.smi(ctx, "nvlink", "-s")
	n.judgeNVLinks(output.Stdout)
}

const csvFormat = "--format=csv,noheader,nounits"

// The exit codes of nvidia-smi, from its manual.
const (
	exitNoDevices  = 6
	exitPowerCable = 8
	exitInterrupts = 10
	exitBadInfoROM = 14
	exitOffTheBus  = 15
	exitMismatch   = 18
)

// exitsOfTheTool say that nvidia-smi could not be used, and nothing of the GPUs.
var exitsOfTheTool = []int{0, 2, 3, 4, 12, 13, 126, 127}

var (
	refusedField = regexp.MustCompile(`Field "([^"]+)" is not a valid field`)
	lostHandle   = regexp.MustCompile(`(?i)Unable to determine the device handle for (.*)`)
)

// query reads every GPU. One field that the driver does not know spoils the whole query, so it asks again without that.
func (n *nvidia) query(ctx context.Context) (output process.Output, hasEnded bool) {
	for {
		output, hasEnded = n.smi(ctx, "--query-gpu="+joinFields(n.fields), csvFormat)
		refused := refusedField.FindStringSubmatch(output.Stdout + output.Stderr)
		if refused == nil || !n.dropField(field(refused[1])) {
			break
		}
	}
	for _, found := range readRows(output.Stdout, n.fields) {
		if bus := findBusID(found[fieldBus]); bus != "" {
			n.judgeRow(n.cardAt(bus), found)
		}
	}
	for _, line := range lostHandle.FindAllStringSubmatch(output.Stdout+output.Stderr, -1) {
		n.noteLost(findBusID(line[1]), "it has fallen off the bus, or does not answer its driver")
	}
	switch {
	case output.Code == exitOffTheBus && !n.hasLostAGPU():
		n.note(nil, failure(results.ReasonMissing, "", "a GPU has fallen off the bus: "+output.Complaint(), doReseat))
	case output.Code == exitPowerCable || output.Code == exitInterrupts:
		n.note(nil, failure(results.ReasonDriver, "", "nvidia-smi says "+output.Complaint(), "drain the node and have it looked at"))
	case output.Code == exitBadInfoROM && len(n.cards) > 0:
		n.note(n.cardNamedIn(output, "infoROM"), flaw(results.ReasonDriver, "", "its infoROM is corrupt", "tell the vendor"))
	}
	return output, hasEnded
}

// cardNamedIn returns the GPU that a line with that word is about, or else the first.
func (n *nvidia) cardNamedIn(output process.Output, word string) *card {
	for line := range strings.Lines(output.Stdout + output.Stderr) {
		if named := n.findCard(findBusID(line)); named != nil && strings.Contains(line, word) {
			return named
		}
	}
	return n.cards[0]
}

// dropField reports false for a field that was not asked for, or that cannot be done without.
func (n *nvidia) dropField(refused field) bool {
	at := slices.Index(n.fields, refused)
	if at < 0 || refused == fieldBus {
		return false
	}
	if other, isRenamed := otherNames[refused]; isRenamed {
		n.fields[at] = other
	} else {
		n.fields = slices.Delete(n.fields, at, at+1)
	}
	return true
}

// explainNoRows reports whether the tool has worked, so that its empty list can be believed.
func (n *nvidia) explainNoRows(output process.Output) bool {
	said := output.Stdout + output.Stderr
	switch {
	case n.bus.hasOnlyAMD():
		return false
	case len(n.problems) > 0, output.Code == exitNoDevices, strings.Contains(said, "No devices were found"):
	case output.Code == exitMismatch, strings.Contains(said, "version mismatch"):
		n.note(nil, failure(results.ReasonDriver, "", "the driver and its library do not match: "+output.Complaint(), doReboot))
	case slices.Contains(exitsOfTheTool, output.Code):
		n.gaps = append(n.gaps, "health, since nvidia-smi said "+plaintext.Cut(output.Complaint(), 100))
		return false
	case n.expected() > 0 || len(n.bus.nvidia) > 0:
		n.note(nil, failure(results.ReasonDriver, "", "the driver does not work: "+output.Complaint(), doLoadDriver))
	}
	return true
}

var gpuHeading = regexp.MustCompile(`^GPU (\d+):`)

// eachLineUnder visits the lines that follow a GPU's heading, in the output of -L or nvlink.
func (n *nvidia) eachLineUnder(output string, visit func(on *card, line string)) {
	var current *card
	for line := range strings.Lines(output) {
		heading := gpuHeading.FindStringSubmatch(line)
		if heading != nil {
			index, _ := strconv.Atoi(heading[1])
			current = n.cardNumbered(index)
		} else if current != nil {
			visit(current, strings.TrimSpace(line))
		}
	}
}

func (n *nvidia) countInstances(ctx context.Context) {
	output, _ := n.smi(ctx, "-L")
	n.eachLineUnder(output.Stdout, func(on *card, line string) {
		if strings.HasPrefix(line, "MIG ") {
			on.instances++
		}
	})
}
