package gpu

import (
	"context"
	"encoding/json"
	"strconv"
	"strings"

	"hpcanary/internal/lib/plaintext"
	"hpcanary/internal/lib/process"
	"hpcanary/results"
)

// amd reads amd-smi.
type amd struct {
	*run
	path string
	// lacksThrottle means that this release does not know --throttle.
	lacksThrottle bool
}

// amdGPU is one GPU's entry in the output of list, metric or bad-pages.
type amdGPU struct {
	Index int    `json:"gpu"`
	Bus   string `json:"bdf"`
	UUID  string `json:"uuid"`

	ECC maybe[struct {
		Corrected   amdNumber `json:"total_correctable_count"`
		Uncorrected amdNumber `json:"total_uncorrectable_count"`
	}] `json:"ecc"`
	PCIe maybe[struct {
		Width amdNumber `json:"width"`
	}] `json:"pcie"`
	Temperature maybe[struct {
		Hotspot amdNumber `json:"hotspot"`
	}] `json:"temperature"`
	Memory maybe[struct {
		Used amdNumber `json:"used_vram"`
	}] `json:"mem_usage"`
	Throttle maybe[struct {
		Socket    maybe[string] `json:"socket_thermal_violation_status"`
		Memory    maybe[string] `json:"hbm_thermal_violation_status"`
		Regulator maybe[string] `json:"vr_thermal_violation_status"`
		Brake     maybe[string] `json:"prochot_violation_status"`
	}] `json:"throttle"`
	XGMI maybe[string] `json:"xgmi_err"`

	// These are a list of pages, one page, or a sentence that says there are none.
	Pending      json.RawMessage `json:"pending"`
	Unreservable json.RawMessage `json:"un_res"`
}

// maybe is a value in whose place amd-smi may print "N/A".
type maybe[T any] struct {
	value   T
	isKnown bool
}

func (m *maybe[T]) UnmarshalJSON(text []byte) error {
	m.isKnown = string(text) != `"N/A"` && json.Unmarshal(text, &m.value) == nil
	return nil
}

// amdNumber is written bare, or with its unit.
type amdNumber maybe[float64]

func (n *amdNumber) UnmarshalJSON(text []byte) error {
	var withUnit struct {
		Value json.RawMessage `json:"value"`
	}
	if json.Unmarshal(text, &withUnit) == nil {
		text = withUnit.Value
	}
	value, err := strconv.ParseFloat(string(text), 64)
	*n = amdNumber{value: value, isKnown: err == nil}
	return nil
}

// readAMD takes a list, or the object in which newer releases wrap it. Warnings may come before either.
func readAMD(output string) (gpus []amdGPU, isRead bool) {
	text := fromFirstLineWith(output, "[{")
	var wrapped struct {
		GPUs []amdGPU `json:"gpu_data"`
	}
	if json.NewDecoder(strings.NewReader(text)).Decode(&wrapped) == nil {
		return wrapped.GPUs, wrapped.GPUs != nil
	}
	err := json.NewDecoder(strings.NewReader(text)).Decode(&gpus)
	return gpus, err == nil
}

// fromFirstLineWith drops the lines before the first that starts with one of the characters.
func fromFirstLineWith(text, characters string) string {
	for text != "" && !strings.ContainsAny(text[:1], characters) {
		_, text, _ = strings.Cut(text, "\n")
	}
	return text
}

func (a *amd) smi(ctx context.Context, args ...string) (gpus []amdGPU, output process.Output, isRead bool) {
	output, _ = a.call(ctx, results.PhaseGPUHealth, process.Command{Path: a.path, Args: append(args, "--json")})
	gpus, isRead = readAMD(output.Stdout)
	return gpus, output, isRead
}

func (a *amd) list(ctx context.Context) bool {
	gpus, output, isRead := a.smi(ctx, "list")
	said := strings.ToLower(output.Stdout + output.Stderr)
	hasNoDriver := strings.Contains(said, "driver not initialized") || strings.Contains(said, "driver not loaded")
	switch {
	case hasNoDriver && !isRead && (a.expected() > 0 || len(a.bus.amd) > 0):
		a.note(nil, failure(results.ReasonDriver, "", "the driver does not work: "+output.Complaint(), doLoadDriver))
		return true
	case !isRead:
		a.gaps = append(a.gaps, "health, since amd-smi said "+plaintext.Cut(output.Complaint(), 100))
		return false
	}
	for _, listed := range gpus {
		if bus := findBusID(listed.Bus); bus != "" {
			on := a.cardAt(bus)
			on.index = listed.Index
			on.UUID = listed.UUID
		}
	}
	const idleMegabytes = 1024
	a.eachGPU(ctx, []string{"metric", "--ecc", "--mem-usage"}, func(on *card, found amdGPU) {
		on.isInUse = found.Memory.value.Used.value > idleMegabytes
		a.judgeMetrics(on, found)
	})
	return true
}

// eachGPU reports whether the output could be read.
func (a *amd) eachGPU(ctx context.Context, args []string, visit func(*card, amdGPU)) bool {
	gpus, _, isRead := a.smi(ctx, args...)
	for _, found := range gpus {
		if on := a.cardNumbered(found.Index); on != nil {
			visit(on, found)
		}
	}
	return isRead
}

func (a *amd) sample(ctx context.Context) {
	args := []string{"metric", "--ecc", "--pcie", "--temperature"}
	if !a.lacksThrottle {
		a.lacksThrottle = !a.eachGPU(ctx, append(args, "--throttle"), a.judgeMetrics)
	}
	if a.lacksThrottle {
		a.eachGPU(ctx, args, a.judgeMetrics)
	}
}

func (a *amd) finish(ctx context.Context) {
	a.eachGPU(ctx, []string{"metric", "--xgmi-err"}, a.judgeMetrics)
	a.eachGPU(ctx, []string{"bad-pages"}, func(on *card, found amdGPU) {
		on.covered[partRemapping] = found.Pending != nil && string(found.Pending) != `"N/A"`
		hasPages := func(entry json.RawMessage) bool { return strings.Contains(string(entry), `"page_address"`) }
		switch {
		case hasPages(found.Unreservable):
			a.note(on, failure(results.ReasonECC, partRemapping, "a bad page of its memory could not be retired", doReplace))
		case hasPages(found.Pending):
			a.note(on, failure(results.ReasonECC, partRemapping, "the retirement of a page of its memory is pending", doReset))
		}
	})
}

func (a *amd) judgeMetrics(on *card, found amdGPU) {
	if ecc := found.ECC.value; ecc.Uncorrected.isKnown {
		a.judgeECC(on, ecc.Uncorrected.value, ecc.Corrected.value)
	}
	if lanes := found.PCIe.value.Width; lanes.isKnown {
		ofGPU, _ := strconv.ParseFloat(readPCI(on.Bus, "max_link_width"), 64)
		a.noteWidth(on, lanes.value, ofGPU)
	}
	if degrees := found.Temperature.value.Hotspot; degrees.isKnown {
		on.keepMost(results.ValueTemperature, degrees.value)
	}
	if throttle := found.Throttle.value; throttle.Socket.isKnown {
		const active = "ACTIVE"
		on.covered[partClocks] = true
		switch active {
		case throttle.Brake.value:
			on.slowedBy = "the power brake"
		case throttle.Socket.value, throttle.Memory.value, throttle.Regulator.value:
			on.slowedBy = "heat"
		default:
			on.slowedBy = ""
		}
	}
	if found.XGMI.isKnown {
		on.covered[partLinks] = true
		if !strings.HasSuffix(found.XGMI.value, "NO_ERRORS") {
			a.note(on, failure(results.ReasonLink, partLinks, "its XGMI links report "+found.XGMI.value, doRelink))
		}
	}
}
