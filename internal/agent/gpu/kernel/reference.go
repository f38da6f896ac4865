package kernel

// These functions give the answers of kernels.cl, at a cost that does not grow with the rounds.

const (
	chains = 4
	// opsPerRound counts a thread's multiplications and additions.
	opsPerRound = chains * 3 * 2
	// mostRounds keeps the sums of floats exact.
	mostRounds = 1 << 22
)

func pattern(index int, seed uint64) uint64 { return (uint64(index)+1)*0x9E3779B97F4A7C15 ^ seed }

// step is x*factor + addend, in 32 bits.
type step struct{ factor, addend uint32 }

func (s step) of(x uint32) uint32 { return x*s.factor + s.addend }

func (s step) then(next step) step {
	return step{factor: s.factor * next.factor, addend: next.of(s.addend)}
}

// repeated is the one step that does the same as so many of these.
func (s step) repeated(times uint32) step {
	all := step{factor: 1}
	for ; times > 0; times /= 2 {
		if times%2 == 1 {
			all = all.then(s)
		}
		s = s.then(s)
	}
	return all
}

// computed returns a function that gives each thread's answer to the kernel compute.
func computed(seed uint64, rounds uint32) func(thread int) uint64 {
	allRounds := step{factor: uint32(seed)<<3 | 5, addend: uint32(seed>>32) | 1}.repeated(rounds)
	return func(thread int) (answer uint64) {
		own := pattern(thread, seed)
		for chain := range chains {
			whole := allRounds.of(uint32(own >> (8 * chain)))
			sum := own>>(11*chain)&2047 + uint64(rounds) // each round adds r*r + (1+r)*(1-r), which is 1
			answer = answer*0x100000001B3 + uint64(whole) + sum<<32
		}
		return answer
	}
}
