package kernel

import (
	"context"
	"encoding/json"
	"io"
	"slices"
	"sync"

	"hpcanary/internal/lib/fault"
	"hpcanary/results"
)

// Finder lists the GPUs that this process may use, and names the API that reaches them.
type Finder func(order Order) (api string, devices []Device, err error)

// Serve carries out the order on every GPU. A GPU that fails a step is left out of the later ones.
func Serve(in io.Reader, out io.Writer, find Finder) error {
	var order Order
	if err := json.NewDecoder(in).Decode(&order); err != nil {
		return err
	}
	loading, stop := context.WithCancel(context.Background())
	defer stop()
	go func() {
		_, _ = io.Copy(io.Discard, in) // however the input ends, the load does
		stop()
	}()
	var writing sync.Mutex
	tell := func(event Event) {
		writing.Lock()
		defer writing.Unlock()
		line, _ := json.Marshal(event) // its rates are finite
		// A driver may have left a line of its own unfinished. If the agent has gone, so has the input.
		_, _ = out.Write(slices.Concat([]byte("\n"), line, []byte("\n")))
	}

	api, devices, err := find(order)
	first := Event{API: api, Fault: fault.From(err)}
	var proofs []*proof
	for _, device := range devices {
		identity := device.Identity()
		if !slices.Contains(order.Spared, identity.Bus) {
			first.Found = append(first.Found, identity)
			proofs = append(proofs, newProof(device, len(first.Found), order, tell))
		}
	}
	tell(first)

	together(proofs, results.PhaseGPUOpen, (*proof).open)
	moveData(proofs)
	together(proofs, results.PhaseGPUCompute, func(p *proof) error { return p.computeUntil(loading) })
	moveData(proofs) // other work on the host slows a copy for seconds at a time
	for _, one := range proofs {
		one.finish()
	}
	return nil
}

func moveData(proofs []*proof) {
	for _, one := range proofs { // GPUs share their way to the host's memory
		one.do(results.PhaseGPUCopy, (*proof).measureCopies)
	}
	together(proofs, results.PhaseGPUMemory, (*proof).testMemory)
}

func together(proofs []*proof, phase string, work func(*proof) error) {
	var all sync.WaitGroup
	for _, proof := range proofs {
		all.Go(func() { proof.do(phase, work) })
	}
	all.Wait()
}
