package health

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

// GPUFactor is how many times slower than its peers a GPU may be. Healthy ones of a model differ by a few percent.
const GPUFactor = 1.12

// GPUCopyFactor is that for copies which are slow in only one direction. A busy host has slowed a healthy GPU's by 1.32.
const GPUCopyFactor = 1.5

// gpuMeasure is a value in which a GPU is held against its peers.
type gpuMeasure struct {
	name      string
	dimension units.Dimension
	// bySlot means that it may depend on where in its node the GPU sits.
	bySlot bool
	// otherWay is the rate of copies in the other direction.
	otherWay string
}

var gpuRates = []gpuMeasure{
	{name: results.ValueComputeRate, dimension: units.OpsPerSecond},
	{name: results.ValueMemoryRate, dimension: units.BytesPerSecond},
	{name: results.ValueToGPURate, dimension: units.BytesPerSecond, bySlot: true, otherWay: results.ValueFromGPURate},
	{name: results.ValueFromGPURate, dimension: units.BytesPerSecond, bySlot: true, otherWay: results.ValueToGPURate},
}

// GPUPeers are the GPUs that each is held against: those of the same model.
type GPUPeers struct {
	values map[gpuClass][]float64
}

// gpuClass has no bus for all the GPUs of a model.
type gpuClass struct{ measure, model, bus string }

// NewGPUPeers takes the results of nodes, each node once.
func NewGPUPeers(nodes []results.Result) GPUPeers {
	peers := GPUPeers{values: map[gpuClass][]float64{}}
	for _, node := range nodes {
		for _, gpu := range node.GPUs {
			for _, value := range gpu.Values {
				for _, bus := range slices.Compact([]string{"", gpu.Bus}) {
					class := gpuClass{measure: value.Name, model: gpu.Model, bus: bus}
					peers.values[class] = append(peers.values[class], value.Value)
				}
			}
		}
	}
	for _, values := range peers.values {
		slices.Sort(values)
	}
	return peers
}

// of returns the peers' values in order, the GPU's own among them.
// Where enough nodes have a GPU in the same slot, only those count for a measure that depends on it.
func (p GPUPeers) of(gpu results.GPU, measure gpuMeasure) (values []float64, isBySlot bool) {
	const enoughNodes = 3
	inSlot := p.values[gpuClass{measure: measure.name, model: gpu.Model, bus: gpu.Bus}]
	if measure.bySlot && gpu.Bus != "" && len(inSlot) >= enoughNodes {
		return inSlot, true
	}
	return p.values[gpuClass{measure: measure.name, model: gpu.Model}], false
}

// usualOf is the value that at least half of the peers reach. Of two, that is the better one.
func usualOf(values []float64) float64 {
	if len(values) == 2 {
		return values[1]
	}
	return values[(len(values)-1)/2]
}

// Slow describes each of the node's GPUs that is slower than its peers, and names the first measure in which one is.
func (p GPUPeers) Slow(node results.Result) (how []string, firstMeasure string) {
	for _, gpu := range node.GPUs {
		for _, measure := range gpuRates {
			factor := GPUFactor
			if measure.otherWay != "" && !p.lags(gpu, gpuMeasure{name: measure.otherWay, bySlot: true}, GPUFactor) {
				factor = GPUCopyFactor
			}
			if p.lags(gpu, measure, factor) {
				value, _ := gpu.Values.Get(measure.name)
				values, _ := p.of(gpu, measure)
				own := units.Format(value, measure.dimension)
				others := units.Format(usualOf(values), measure.dimension)
				how = append(how, fmt.Sprintf("%s: %s is %s, and %s on its peers", gpu.Name(), measure.name, own, others))
				firstMeasure = cmp.Or(firstMeasure, measure.name)
				break
			}
		}
	}
	return how, firstMeasure
}

// lags reports whether the GPU's peers are faster by more than the factor, and than their own scatter.
func (p GPUPeers) lags(gpu results.GPU, measure gpuMeasure, factor float64) bool {
	value, isMeasured := gpu.Values.Get(measure.name)
	values, _ := p.of(gpu, measure)
	if !isMeasured || len(values) == 0 {
		return false
	}
	usual := usualOf(values)
	return usual > value*max(factor, scatterOf(values, usual))
}

// scatterOf is how far the peers' own scatter reaches, as a factor. It goes by the faster ones, which no fault has moved.
func scatterOf(values []float64, usual float64) float64 {
	const enoughValues, quartilesInFourDeviations = 16, 6
	if len(values) < enoughValues {
		return 1
	}
	upperQuartile := values[len(values)*3/4]
	return 1 + quartilesInFourDeviations*min(upperQuartile/usual-1, 0.05)
}

// narrowLink says how a GPU's links are fewer than its peers', or returns "".
func (p GPUPeers) narrowLink(gpu results.GPU) string {
	lanes, hasLanes := gpu.Values.Get(results.ValuePCIeWidth)
	mostLanes, hasMost := gpu.Values.Get(results.ValuePCIeMaxWidth)
	widths, _ := p.of(gpu, gpuMeasure{name: results.ValuePCIeWidth, bySlot: true})
	// An idle GPU may narrow its link to save power.
	if hasLanes && gpu.Status.Up() && (!hasMost || lanes < mostLanes) && len(widths) > 0 && lanes < usualOf(widths) {
		const next = "drain the node, and reseat the GPU or its riser"
		return fmt.Sprintf("its PCIe link is x%.0f, and x%.0f on its peers; %s", lanes, usualOf(widths), next)
	}
	links, hasLinks := gpu.Values.Get(results.ValueNVLinks)
	counts, isBySlot := p.of(gpu, gpuMeasure{name: results.ValueNVLinks, bySlot: true})
	// A card may simply have no bridge. Only the same slot of other nodes tells whether it should.
	if hasLinks && (links > 0 || isBySlot) && len(counts) > 0 && links < usualOf(counts) {
		const next = "drain the node, and look at its NVLink bridge or board"
		return fmt.Sprintf("it has %.0f NVLinks up, and its peers have %.0f; %s", links, usualOf(counts), next)
	}
	return ""
}

// Judge fails a node that is up if a GPU's links are narrower than its peers', and warns if one is slower.
func (p GPUPeers) Judge(node *results.Result) {
	if !node.Status.Up() {
		return
	}
	node.GPUs = slices.Clone(node.GPUs)
	var narrow []string
	for i, gpu := range node.GPUs {
		if how := p.narrowLink(gpu); how != "" {
			narrow = append(narrow, gpu.Name()+": "+how)
			node.GPUs[i].Status = results.Fail
		}
	}
	if len(narrow) > 0 {
		node.Finding = fault.Fail(results.ReasonLink, results.PhaseGPUHealth, strings.Join(narrow, ". ")).Finding
		return
	}
	how, measure := p.Slow(*node)
	if len(how) == 0 {
		return
	}
	if node.Status == results.Warn {
		how = append([]string{node.Message}, how...)
	}
	node.Finding = fault.Warn(cmp.Or(node.Reason, results.ReasonOutlier), strings.Join(how, "; "))
	node.Notes = slices.Clone(node.Notes)
	node.Notes.Set(results.NoteSlowIn, measure)
}
