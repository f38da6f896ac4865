package gpu

import (
	"fmt"
	"strconv"
	"strings"

	"hpcanary/results"
)

// field is one that nvidia-smi can be asked for.
type field string

const (
	fieldIndex         field = "index"
	fieldBus           field = "pci.bus_id"
	fieldUUID          field = "uuid"
	fieldName          field = "name"
	fieldDriver        field = "driver_version"
	fieldState         field = "pstate"
	fieldMIG           field = "mig.mode.current"
	fieldMemoryUsed    field = "memory.used"
	fieldTemperature   field = "temperature.gpu"
	fieldSlowedBy      field = "clocks_throttle_reasons.active"
	fieldWidth         field = "pcie.link.width.current"
	fieldMaxWidth      field = "pcie.link.width.max"
	fieldUncorrected   field = "ecc.errors.uncorrected.volatile.total"
	fieldCorrected     field = "ecc.errors.corrected.volatile.total"
	fieldSRAMWornOut   field = "ecc.errors.uncorrected.aggregate.sram.thresholdExceeded"
	fieldRemapPending  field = "remapped_rows.pending"
	fieldRemapFailure  field = "remapped_rows.failure"
	fieldRetirePending field = "retired_pages.pending"
	fieldRetiredSingle field = "retired_pages.single_bit_ecc.count"
	fieldRetiredDouble field = "retired_pages.double_bit.count"
	fieldFabricState   field = "fabric.state"
	fieldFabricStatus  field = "fabric.status"
	fieldRecovery      field = "gpu_recovery_action"
)

var queriedFields = []field{
	fieldIndex, fieldBus, fieldUUID, fieldName, fieldDriver, fieldState, fieldMIG, fieldMemoryUsed, fieldTemperature, fieldSlowedBy,
	fieldWidth, fieldMaxWidth, fieldUncorrected, fieldCorrected, fieldSRAMWornOut, fieldRemapPending, fieldRemapFailure,
	fieldRetirePending, fieldRetiredSingle, fieldRetiredDouble, fieldFabricState, fieldFabricStatus, fieldRecovery,
}

// otherNames has the newer name of each field that was renamed.
var otherNames = map[field]field{fieldSlowedBy: "clocks_event_reasons.active", fieldDriver: "kmd_version"}

func joinFields(fields []field) string {
	names := make([]string, len(fields))
	for i, name := range fields {
		names[i] = string(name)
	}
	return strings.Join(names, ",")
}

// row is one GPU's line of a query.
type row map[field]string

// readRows passes over lines that are no rows, such as warnings.
func readRows(output string, fields []field) (rows []row) {
	for line := range strings.Lines(output) {
		cells := strings.Split(strings.TrimSpace(line), ", ")
		if len(cells) != len(fields) {
			continue
		}
		found := row{}
		for i, cell := range cells {
			found[fields[i]] = cell
		}
		rows = append(rows, found)
	}
	return rows
}

// text gives "" for a cell without a value, such as [N/A] or [Not Supported].
func (r row) text(name field) string {
	cell, isAsked := r[name]
	if !isAsked {
		cell = r[otherNames[name]]
	}
	if strings.HasPrefix(cell, "[") || cell == "N/A" {
		return ""
	}
	return cell
}

func (r row) number(name field) (float64, bool) {
	digits, _, _ := strings.Cut(r.text(name), " ") // a unit may follow
	value, err := strconv.ParseFloat(digits, 64)
	return value, err == nil
}

func (r row) flag(name field) (isSet, isKnown bool) {
	text := r.text(name)
	return text == "Yes" || text == "1", text != ""
}

func (n *nvidia) judgeRow(on *card, found row) {
	const idleMebibytes = 256
	if !n.hasListed {
		index, _ := found.number(fieldIndex)
		used, _ := found.number(fieldMemoryUsed)
		on.index = int(index)
		on.UUID = found.text(fieldUUID)
		on.Model = found.text(fieldName)
		on.isSplit = found.text(fieldMIG) == "Enabled"
		on.isInUse = used > idleMebibytes
	}
	if version := found.text(fieldDriver); version != "" {
		n.result.Notes.Set(results.NoteGPUDriver, version)
	}
	if degrees, isKnown := found.number(fieldTemperature); isKnown {
		on.keepMost(results.ValueTemperature, degrees)
	}
	if lanes, isKnown := found.number(fieldWidth); isKnown {
		most, _ := found.number(fieldMaxWidth)
		n.noteWidth(on, lanes, most)
	}
	if uncorrected, isKnown := found.number(fieldUncorrected); isKnown {
		corrected, _ := found.number(fieldCorrected)
		n.judgeECC(on, uncorrected, corrected)
	}
	if isWornOut, _ := found.flag(fieldSRAMWornOut); isWornOut {
		n.note(on, failure(results.ReasonECC, partECC, "its SRAM has had more uncorrected errors than NVIDIA allows", doReplace))
	}
	readSlowdown(on, found)
	n.judgeRemapping(on, found)
	n.judgeFabric(on, found)
	n.judgeState(on, found)
}

// judgeState looks for the driver's own word that a GPU needs help. Other cells give [Unknown Error] on healthy GPUs too.
func (n *nvidia) judgeState(on *card, found row) {
	for _, name := range n.fields {
		cell := found[name]
		isVital := name == fieldState || name == fieldTemperature || name == fieldUUID
		switch {
		case cell == "[GPU is lost]":
			n.noteLost(on.Bus, "it has fallen off the bus")
		case cell == "[GPU requires reset]", cell == "[Unknown Error]" && isVital:
			on.needsReset = true
			n.note(on, failure(results.ReasonDriver, "", "its driver says "+cell, doReset))
		}
	}
	if action := found.text(fieldRecovery); action != "" && action != "None" {
		on.needsReset = true
		n.note(on, failure(results.ReasonDriver, "", "its driver asks for the recovery action "+action, "drain the node and do that"))
	}
}

// slowdowns are the bits that mean a fault. The others are for an idle GPU, set clocks and the power cap.
var slowdowns = []struct {
	bits  uint64
	cause string
}{
	{bits: 0x80, cause: "the power brake"},
	{bits: 0x20 | 0x40, cause: "heat"},
	{bits: 0x8, cause: "its hardware"},
}

func readSlowdown(on *card, found row) {
	bits, err := strconv.ParseUint(found.text(fieldSlowedBy), 0, 64)
	on.covered[partClocks] = err == nil
	on.slowedBy = ""
	for _, slowdown := range slowdowns {
		if bits&slowdown.bits != 0 && on.slowedBy == "" {
			on.slowedBy = slowdown.cause
		}
	}
}

// judgeRemapping covers the retired pages of older GPUs too.
func (n *nvidia) judgeRemapping(on *card, found row) {
	const mostRetired = 60
	isPending, hasRows := found.flag(fieldRemapPending)
	hasFailed, _ := found.flag(fieldRemapFailure)
	isRetiring, hasPages := found.flag(fieldRetirePending)
	single, _ := found.number(fieldRetiredSingle)
	double, _ := found.number(fieldRetiredDouble)
	on.covered[partRemapping] = on.covered[partRemapping] || hasRows || hasPages
	switch {
	case hasFailed:
		n.note(on, failure(results.ReasonECC, partRemapping, "the remapping of a row of its memory has failed", doReplace))
	case single+double >= mostRetired:
		n.note(on, failure(results.ReasonECC, partRemapping, fmt.Sprintf("%.0f pages of its memory are retired", single+double), doReplace))
	case isPending:
		n.note(on, failure(results.ReasonECC, partRemapping, "the remapping of a row of its memory is pending", doReset))
	case isRetiring:
		n.note(on, failure(results.ReasonECC, partRemapping, "the retirement of a page of its memory is pending", doReset))
	}
}

func (n *nvidia) judgeFabric(on *card, found row) {
	state := found.text(fieldFabricState)
	status := found.text(fieldFabricStatus)
	if state == "" || state == "Not Supported" {
		return
	}
	on.covered[partFabric] = true
	if state != "Completed" || (status != "" && status != "Success") {
		what := strings.TrimSuffix("its NVSwitch fabric's state is "+state+", "+status, ", ")
		n.note(on, failure(results.ReasonLink, partFabric, what, "look at nvidia-fabricmanager on that node"))
	}
}
