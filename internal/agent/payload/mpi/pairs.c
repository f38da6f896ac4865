/* Measures latency and bandwidth between pairs of ranks, in rounds.
 *
 * usage: pairs PLAN BYTES SECONDS NODE
 * PLAN holds the numbers of ranks and of rounds, and then "round caller callee" for each pair.
 *
 * It uses no collective and no blocking call, so a pair that cannot talk stops no other.
 * Every round has a slot of time, at whose end all ranks leave it. */
#define _POSIX_C_SOURCE 200809L
#include <mpi.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { PINGS = 200, PING_BYTES = 8, BLOCK_BYTES = 1 << 20, LAST = 0, MORE = 1 };
static const double LONGEST_STAGE = 1.0, LONGEST_SPIN = 0.1;

struct link {
    int partner, tag, block;
    long bytes;
    double deadline;
    char *buffer;
};

/* Returns 0 if the deadline passes or MPI reports an error. */
static int move(const struct link *link, int sending, int size) {
    MPI_Request request;
    const struct timespec nap = {0, 1000000};
    double spin_until = MPI_Wtime() + LONGEST_SPIN;
    int done = 0;
    int status = sending ? MPI_Isend(link->buffer, size, MPI_BYTE, link->partner, link->tag, MPI_COMM_WORLD, &request)
                         : MPI_Irecv(link->buffer, size, MPI_BYTE, link->partner, link->tag, MPI_COMM_WORLD, &request);
    while (status == MPI_SUCCESS && MPI_Wtime() < link->deadline) {
        status = MPI_Test(&request, &done, MPI_STATUS_IGNORE);
        if (done) return status == MPI_SUCCESS;
        if (MPI_Wtime() < spin_until) sched_yield();
        else nanosleep(&nap, NULL);
    }
    return 0;
}

static int put(const struct link *link, int size) { return move(link, 1, size); }
static int get(const struct link *link, int size) { return move(link, 0, size); }

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Half of the median round trip, or 0. The first byte of a message says whether more follow. */
static double ping(const struct link *link) {
    double trips[PINGS], stop = MPI_Wtime() + LONGEST_STAGE;
    int count = 0;
    do {
        double started = MPI_Wtime();
        link->buffer[0] = count + 1 < PINGS && started < stop ? MORE : LAST;
        if (!put(link, PING_BYTES) || !get(link, PING_BYTES)) return 0;
        trips[count++] = MPI_Wtime() - started;
    } while (link->buffer[0] == MORE);
    qsort(trips, count, sizeof trips[0], ascending);
    return trips[count / 2] / 2;
}

static int echo(const struct link *link) {
    do {
        if (!get(link, PING_BYTES) || !put(link, PING_BYTES)) return 0;
    } while (link->buffer[0] == MORE);
    return 1;
}

/* Bytes a second, or 0. It ends with an answer from the receiver, so that buffers do not flatter it. */
static double stream(const struct link *link, int sending) {
    double started = MPI_Wtime();
    long moved = 0;
    do {
        moved += link->block;
        link->buffer[0] = moved < link->bytes && MPI_Wtime() < started + LONGEST_STAGE ? MORE : LAST;
        if (!move(link, sending, link->block)) return 0;
    } while (link->buffer[0] == MORE);
    return move(link, !sending, 1) ? moved / (MPI_Wtime() - started) : 0;
}

/* Returns the stage that it reached. */
static const char *call(const struct link *link, double *latency, double *bandwidth) {
    double outward, inward;
    if (!put(link, 1) || !get(link, 1)) return "connect";
    if (!(*latency = ping(link))) return "ping";
    if (!(outward = stream(link, 1)) || !(inward = stream(link, 0))) return "transfer";
    *bandwidth = outward < inward ? outward : inward;
    return "done";
}

static void answer(const struct link *link) {
    if (get(link, 1) && put(link, 1) && echo(link) && stream(link, 0)) stream(link, 1);
}

int main(int argc, char **argv) {
    int rank, size, ranks, rounds, round, caller, callee;
    double seconds, started;
    FILE *plan;
    if (argc != 5 || !(plan = fopen(argv[1], "r")) || fscanf(plan, "%d %d", &ranks, &rounds) != 2) {
        fprintf(stderr, "%s: cannot read the plan\n", argv[0]);
        return 2;
    }
    seconds = atof(argv[3]);
    /* MPI_Init and MPI_Finalize can hang, and a launcher that is killed may leave its ranks behind. */
    alarm(seconds / 2 + 1);
    MPI_Init(&argc, &argv);
    alarm(seconds + 1);
    started = MPI_Wtime();
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    printf("hpcanary-mpi rank %d of %d %s\n", rank, size, argv[4]);
    fflush(stdout);
    while (size == ranks && fscanf(plan, "%d %d %d", &round, &caller, &callee) == 3) {
        struct link link;
        double latency = 0, bandwidth = 0;
        if (rank != caller && rank != callee) continue;
        link.partner = caller + callee - rank;
        link.tag = round;
        link.bytes = atol(argv[2]);
        link.block = link.bytes < BLOCK_BYTES ? (int)link.bytes : BLOCK_BYTES;
        link.deadline = started + 0.9 * seconds * (round + 1) / rounds;
        /* Never freed or used again: an abandoned request may still write to it. */
        if (!(link.buffer = malloc(BLOCK_BYTES))) break;
        memset(link.buffer, MORE, BLOCK_BYTES);
        if (rank == callee) {
            answer(&link);
        } else {
            const char *stage = call(&link, &latency, &bandwidth);
            printf("hpcanary-mpi pair %d %d %s %g %g\n", caller, callee, stage, latency, bandwidth);
            fflush(stdout);
        }
    }
    MPI_Finalize();
    return 0;
}
