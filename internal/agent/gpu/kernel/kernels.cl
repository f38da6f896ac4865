// The kernels that every GPU runs. OpenCL builds this file, and CUDA loads kernels.ptx, which go generate makes from it.
// reference.go computes the same answers on the host. All three kernels take the same arguments.

#ifdef __NVPTX__
#define THREAD (__nvvm_read_ptx_sreg_ctaid_x() * __nvvm_read_ptx_sreg_ntid_x() + __nvvm_read_ptx_sreg_tid_x())
#else
#define THREAD ((uint)get_global_id(0))
#endif

#define THREADS (1u << 18)
#define CHAINS 4

// No two words have the same pattern, so one that lands at the wrong address shows.
#define PATTERN(index, seed) ((((ulong)(index) + 1) * 0x9E3779B97F4A7C15UL) ^ (seed))

kernel void fill(global ulong *data, global ulong *answers, ulong seed, uint words) {
  for (uint i = THREAD; i < words; i += THREADS) data[i] = PATTERN(i, seed);
}

// A thread that did not run must not look like one that found nothing, so each adds its count to its own pattern.
kernel void count_wrong(global ulong *data, global ulong *answers, ulong seed, uint words) {
  uint wrong = 0;
  for (uint i = THREAD; i < words; i += THREADS) wrong += data[i] != PATTERN(i, seed);
  answers[THREAD] = PATTERN(THREAD, seed) + wrong;
}

// Each step can be undone, so one wrong bit changes the answer. The floats stay whole numbers below 2^24, so none is rounded.
kernel void compute(global ulong *data, global ulong *answers, ulong seed, uint rounds) {
  ulong own = PATTERN(THREAD, seed);
  uint factor = ((uint)seed << 3) | 5;
  uint addend = (uint)(seed >> 32) | 1;
  uint whole[CHAINS];
  float root[CHAINS], sum[CHAINS];
  for (int chain = 0; chain < CHAINS; chain++) {
    whole[chain] = (uint)(own >> (8 * chain));
    root[chain] = (float)((uint)(own >> (11 * chain)) & 2047);
    sum[chain] = root[chain];
  }
  for (uint round = 0; round < rounds; round++) {
    for (int chain = 0; chain < CHAINS; chain++) {
      whole[chain] = whole[chain] * factor + addend;
      sum[chain] = root[chain] * root[chain] + sum[chain];
      sum[chain] = (1 + root[chain]) * (1 - root[chain]) + sum[chain];
    }
  }
  ulong answer = 0;
  for (int chain = 0; chain < CHAINS; chain++) {
    answer = answer * 0x100000001B3UL + whole[chain] + ((ulong)(uint)sum[chain] << 32);
  }
  answers[THREAD] = answer;
}
