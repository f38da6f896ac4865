package kernel

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"hpcanary/internal/lib/fault"
	"hpcanary/internal/lib/units"
	"hpcanary/results"
)

const (
	// largestBlock is far more than any GPU's cache, and largestCopy is enough to reach a link's full rate. Both are in words.
	largestBlock = 1 << 30 / WordSize
	largestCopy  = 64 << 20 / WordSize
	// usualLaunch is long enough to time well, and far below the limit that a driver sets on a GPU with a display.
	usualLaunch = 100 * time.Millisecond
)

// proof is the test of one GPU.
type proof struct {
	device Device
	order  Order
	tell   func(Event)
	// seeds gives each launch its own, so that no answer is right by being left over.
	seeds *rand.ChaCha8

	blocks     []Buffer
	blockWords int
	answers    Buffer
	host       []uint64

	values    results.Measures
	hasFailed bool
}

func newProof(device Device, number int, order Order, tell func(Event)) *proof {
	return &proof{
		device: device,
		order:  order,
		seeds:  rand.NewChaCha8(sha256.Sum256(fmt.Append(nil, order.Token, number))),
		tell: func(event Event) {
			event.GPU = number
			tell(event)
		},
	}
}

// do runs one step, and tells of its start and its end.
func (p *proof) do(phase string, work func(*proof) error) {
	if p.hasFailed {
		return
	}
	p.tell(Event{Phase: phase})
	failure := fault.From(work(p))
	ended := Event{Values: p.values, Fault: failure}
	if failure != nil {
		failure.Phase = cmp.Or(failure.Phase, phase)
		p.hasFailed = true
	}
	p.tell(ended)
}

// finish gives the token, if every step has passed.
func (p *proof) finish() {
	if !p.hasFailed {
		p.tell(Event{Token: p.order.Token})
	}
}

func (p *proof) open() error {
	usable, err := p.device.Open()
	if err != nil {
		return err
	}
	usableWords := int(usable / WordSize)
	p.blockWords = max(min(usableWords/4, largestBlock), Threads)
	blocks := 1
	if p.order.IsBurn {
		blocks = max(usableWords*3/4/p.blockWords, 1)
	}
	for range blocks {
		block, err := p.device.Allocate(p.blockWords)
		if err != nil {
			return err
		}
		p.blocks = append(p.blocks, block)
	}
	p.answers, err = p.device.Allocate(Threads)
	if err != nil {
		return err
	}
	p.host, err = p.device.AllocateOnHost(min(p.blockWords, largestCopy))
	return err
}

// measureCopies sends a pattern to the GPU and back. The best of several copies counts, since other work can only slow one.
func (p *proof) measureCopies() error {
	const copies = 8
	seed := p.seeds.Uint64()
	for i := range p.host {
		p.host[i] = pattern(i, seed)
	}
	bytes := float64(len(p.host) * WordSize)
	for range copies {
		took, err := p.device.Write(p.blocks[0], p.host)
		if err != nil {
			return err
		}
		p.keepBest(results.ValueToGPURate, bytes, took)
	}
	clear(p.host)
	for range copies {
		took, err := p.device.Read(p.host, p.blocks[0])
		if err != nil {
			return err
		}
		p.keepBest(results.ValueFromGPURate, bytes, took)
	}
	if wrong := countUnlike(p.host, func(i int) uint64 { return pattern(i, seed) }); wrong > 0 {
		return corrupt(results.PhaseGPUCopy, fmt.Sprintf("%d of %d words came back wrong from a copy to it", wrong, len(p.host)))
	}
	return nil
}

// testMemory writes a pattern and then its inverse, so that each bit is tried both ways.
// It fills all blocks before it reads any, so that two which overlap show.
func (p *proof) testMemory() error {
	seed := p.seeds.Uint64()
	for _, seed := range []uint64{seed, ^seed} {
		launchOn := func(name Name, block int) Launch {
			return Launch{Name: name, Data: p.blocks[block], Answers: p.answers, Seed: seed ^ uint64(block), Count: uint32(p.blockWords)}
		}
		for block := range p.blocks {
			if _, err := p.device.Run(launchOn(fill, block)); err != nil {
				return err
			}
		}
		for block := range p.blocks {
			launch := launchOn(countWrong, block)
			took, wrong, err := p.runAndCheck(launch, func(thread int) uint64 { return pattern(thread, launch.Seed) })
			if err != nil {
				return err
			}
			if wrong > 0 {
				size := units.Format(float64(p.blockWords*WordSize), units.Bytes)
				message := fmt.Sprintf("%d of %d threads read a wrong pattern from %s of its memory", wrong, Threads, size)
				return corrupt(results.PhaseGPUMemory, message)
			}
			p.keepBest(results.ValueMemoryRate, float64(p.blockWords*WordSize), took)
		}
	}
	return nil
}

// computeUntil lengthens the launches until they can be timed, and then repeats them. It checks every answer of every launch.
// The rate is the best of the last few, by which time the GPU is as warm as it gets.
func (p *proof) computeUntil(loading context.Context) error {
	const fewestTimed, mostTimed, launchesPerMemoryTest = 3, 8, 100
	rounds := uint32(1)
	var rates []float64
	for launches := 1; loading.Err() == nil || len(rates) < fewestTimed; launches++ {
		launch := Launch{Name: compute, Data: p.blocks[0], Answers: p.answers, Seed: p.seeds.Uint64(), Count: rounds}
		took, wrong, err := p.runAndCheck(launch, computed(launch.Seed, rounds))
		if err != nil {
			return err
		}
		if wrong > 0 {
			return corrupt(results.PhaseGPUCompute, fmt.Sprintf("%d of %d threads computed a wrong answer", wrong, Threads))
		}
		if took < usualLaunch/2 && rounds < mostRounds {
			rounds *= 2
			rates = nil // any that were timed had been held up
			continue
		}
		rates = append(rates[max(len(rates)-mostTimed+1, 0):], rate(Threads*opsPerRound*float64(rounds), took))
		p.tell(Event{Phase: results.PhaseGPUCompute})
		if p.order.IsBurn && launches%launchesPerMemoryTest == 0 {
			if err := p.testMemory(); err != nil {
				return err
			}
		}
	}
	if best := slices.Max(rates); best > 0 {
		p.values.Set(results.ValueComputeRate, best)
	}
	return nil
}

// runAndCheck returns the kernel's time, and how many threads gave another answer than the right one.
func (p *proof) runAndCheck(launch Launch, right func(thread int) uint64) (took time.Duration, wrong int, err error) {
	took, err = p.device.Run(launch)
	if err != nil {
		return 0, 0, err
	}
	answers := p.host[:Threads]
	if _, err := p.device.Read(answers, p.answers); err != nil {
		return 0, 0, err
	}
	return took, countUnlike(answers, right), nil
}

func countUnlike(words []uint64, right func(index int) uint64) (count int) {
	for i, word := range words {
		if word != right(i) {
			count++
		}
	}
	return count
}

func (p *proof) keepBest(name string, amount float64, took time.Duration) {
	if best, _ := p.values.Get(name); rate(amount, took) > best {
		p.values.Set(name, rate(amount, took))
	}
}

// rate is 0 where a driver gives no time.
func rate(amount float64, took time.Duration) float64 {
	if took <= 0 {
		return 0
	}
	return units.Measured(amount / took.Seconds())
}

func corrupt(phase, message string) error { return fault.Fail(results.ReasonCorrupt, phase, message) }
