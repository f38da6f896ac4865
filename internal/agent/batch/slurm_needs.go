package batch

import (
	"regexp"
	"slices"
	"strings"
)

func slurmNeeds(fields []string) Needs {
	needs := Needs{
		Queues:      strings.Split(fields[squeuePartitions], ","),
		Reservation: fields[squeueReservation],
		Nodes:       leadingNumber(fields[squeueNodeCount]),
		CPUsPerNode: leadingNumber(fields[squeueMinCPUs]),
		MemoryMiB:   mebibytes(fields[squeueMinMemory]),
		Required:    fields[squeueRequiredNodes],
		Excluded:    fields[squeueExcludedNodes],
	}
	raiseToTotals(&needs, fields[squeueTRESTotal])
	addDevices(&needs, fields)

	constraint := fields[squeueFeatures]
	isComplexConstraint := strings.ContainsAny(constraint, "[(*")
	if constraint != "" && !isComplexConstraint {
		needs.Features = slurmFeatures(constraint)
	}
	needsDisk := mebibytes(fields[squeueMinTmpDisk]) > 0
	needsLayout := strings.ContainsAny(fields[squeueSocketsCoresThreads], "23456789")
	needsNeighbours := needs.Nodes > 1 && (leadingNumber(fields[squeueContiguous]) > 0 || leadingNumber(fields[squeueSwitches]) > 0)
	needs.Opaque = needs.Opaque || isComplexConstraint || needsDisk || needsLayout || needsNeighbours
	return needs
}

// addDevices adds the fewest devices that each node must have. Where it may need more, the needs are opaque.
func addDevices(needs *Needs, fields []string) {
	perJob := slurmDevices(fields[squeueTRESPerJob])
	for i := range perJob {
		if needs.Nodes > 1 && perJob[i].Count > needs.Nodes { // they may be spread unevenly
			needs.Opaque = true
		}
		if needs.Nodes > 1 {
			perJob[i].Count = 1
		}
	}
	perPart := slices.Concat(slurmDevices(fields[squeueTRESPerSocket]), slurmDevices(fields[squeueTRESPerTask]))
	if len(perPart) > 0 && needs.CPUsPerNode > 1 { // a node may get several tasks or sockets
		needs.Opaque = true
	}
	needs.DeviceList = slices.Concat(slurmDevices(fields[squeueTRESPerNode]), perJob, perPart)
	needs.Devices = slices.ContainsFunc(needs.DeviceList, Device.IsGPU)
}

var (
	// gresRemark matches what follows a node's count, as in gpu:4(S:0,1).
	gresRemark = regexp.MustCompile(`\([^)]*\)`)
	gresCount  = regexp.MustCompile(`^\d+[KMGTP]?$`)
)

// slurmDevices reads a list such as gres/gpu:a100:2,gres/localdisk=1G, of a job or a node.
func slurmDevices(list string) (devices []Device) {
	for item := range strings.SplitSeq(gresRemark.ReplaceAllString(list, ""), ",") {
		words := strings.FieldsFunc(item, func(r rune) bool { return r == ':' || r == '=' || r == '/' })
		words = slices.DeleteFunc(words, func(word string) bool { return word == "gres" || word == "no_consume" })
		if len(words) == 0 || hasWord("cpu mem license licenses", words[0]) {
			continue
		}
		device := Device{Kind: words[0], Count: 1}
		last := len(words) - 1
		if last > 0 && gresCount.MatchString(words[last]) {
			device.Count = gresAmount(words[last])
			words = words[:last]
		}
		device.Model = strings.Join(words[1:], ":")
		if device.Count > 0 {
			devices = append(devices, device)
		}
	}
	return devices
}

// gresAmount reads a count whose suffix, if it has one, is a power of 1024.
func gresAmount(text string) int {
	powers := strings.IndexByte("KMGTP", text[len(text)-1]) + 1
	return leadingNumber(text) << (10 * powers)
}

// slurmFeatures reads a constraint such as a&b|c.
func slurmFeatures(constraint string) [][]string {
	isAnd := func(r rune) bool { return r == '&' || r == ',' }
	var alternatives [][]string
	for alternative := range strings.SplitSeq(constraint, "|") {
		alternatives = append(alternatives, strings.FieldsFunc(alternative, isAnd))
	}
	return alternatives
}

// raiseToTotals raises the needs to each node's share of totals such as cpu=4,mem=800M.
// Only the totals show what several tasks, or memory for each CPU, add up to.
func raiseToTotals(needs *Needs, totals string) {
	nodes := max(needs.Nodes, 1)
	for total := range strings.SplitSeq(totals, ",") {
		name, amount, _ := strings.Cut(total, "=")
		switch {
		case name == "cpu":
			share := (leadingNumber(amount) + nodes - 1) / nodes
			needs.CPUsPerNode = max(needs.CPUsPerNode, share)
		case name == "mem" && needs.MemoryMiB > 0:
			needs.MemoryMiB = max(needs.MemoryMiB, mebibytes(amount)/nodes)
		}
	}
}
