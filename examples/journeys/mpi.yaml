# Load modules and compile on a login node, launch on two nodes, and hear from every rank.
checks:
  mpi:
    kind: journey
    from: compute
    nodes: 2
    every: 6h
    steps:
      - name: load
        from: login
        run: module load gcc openmpi
      - name: compile
        from: login
        run: |
          cat >hello.c <<END
          #include <mpi.h>
          #include <stdio.h>
          int main(void) {
            int one = 1, heard;
            MPI_Init(0, 0);
            MPI_Allreduce(&one, &heard, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
            printf("$HPCANARY_TOKEN from %d ranks\n", heard);
            return MPI_Finalize();
          }
          END
          mpicc -o hello hello.c
      - name: launch
        run: srun --mpi=pmix --ntasks-per-node=1 ./hello
        expect: ${HPCANARY_TOKEN} from ${HPCANARY_NODES} ranks
