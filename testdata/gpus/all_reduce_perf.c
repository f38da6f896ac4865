// A stand-in for nccl-tests, built with mpicc. It does a real all-reduce over MPI, with one rank for all of a node's GPUs.
// With the node's file wrong-sum, that node adds in a wrong number.
#include <mpi.h>
#include <string.h>

#include "state.h"

int main(int argc, char **argv) {
  long first = 0, last = 0, step = 0;
  int gpus = 1, rank, ranks, option;
  while ((option = getopt(argc, argv, "b:e:i:g:w:n:c:")) != -1) {
    if (option == 'b') first = atol(optarg);
    if (option == 'e') last = atol(optarg);
    if (option == 'i') step = atol(optarg);
    if (option == 'g') gpus = atoi(optarg);
    if (option == '?') return 1;
  }
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  char host[64], hosts[64][64];
  gethostname(host, sizeof host);
  MPI_Gather(host, 64, MPI_CHAR, hosts, 64, MPI_CHAR, 0, MPI_COMM_WORLD);
  if (rank > 0 && !freopen("/dev/null", "w", stdout)) return 1;
  for (int i = 0; rank == 0 && i < ranks * gpus; i++)
    printf("#  Rank %2d Group  0 Pid %6d on %10s device %2d [0000:%da:00] NVIDIA H100 80GB HBM3\n", i, 100, hosts[i / gpus], i % gpus, i % gpus + 1);
  puts("#       size         count      type   redop    root     time   algbw   busbw  #wrong     time   algbw   busbw  #wrong");
  long all_wrong = 0;
  for (long size = first; size <= last; size += step) {
    long count = (size < 2 << 20 ? size : 2 << 20) / sizeof(float), wrong = 0;
    float *values = malloc(count * sizeof(float));
    for (long i = 0; i < count; i++) values[i] = 1;
    values[0] += has(-1, "wrong-sum");
    MPI_Barrier(MPI_COMM_WORLD);
    double began = MPI_Wtime();
    MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    double seconds = MPI_Wtime() - began, rate = count * sizeof(float) / seconds / 1e9;
    for (long i = 0; i < count; i++) wrong += values[i] != ranks;
    all_wrong += wrong > 0;
    printf("%12ld  %12ld     float     sum      -1", size, size / 4);
    for (int place = 0; place < 2; place++) printf("  %7.2f  %6.4f  %6.4f  %6ld", seconds * 1e6, rate, rate, wrong);
    puts("");
  }
  printf("# Out of bounds values : %ld %s\n# Avg bus bandwidth    : 0.001\n", all_wrong, all_wrong ? "FAILED" : "OK");
  MPI_Finalize();
  return all_wrong ? 7 : 0;
}
