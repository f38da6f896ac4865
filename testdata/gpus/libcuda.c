// A stand-in for CUDA's driver. It runs the real kernels.cl on the CPU, and refuses calls that the real driver would.
// Its clock is made up. It heeds CUDA_VISIBLE_DEVICES, and these files:
//
//   init-error, init-hang          of the node: cuInit gives that code, or never returns
//   pause                          of the node: the microseconds that a launch really takes
//   context-error                  making a context gives that code
//   unreachable                    CUDA does not list the GPU
//   speed, copy-speed              a share of the usual rate
//   wrong-answer, wrong-memory, wrong-copy
//   hang, crash                    in the kernel compute
//
// A GPU has the file loaded while it computes.
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <string.h>
#include <sys/file.h>

#include "state.h"

typedef uint32_t uint;
typedef uint64_t ulong;
static __thread uint thread;
#define kernel static
#define global
#define get_global_id(dimension) thread
#include "kernels.cl"

typedef void kernel_function(ulong *, ulong *, ulong, uint);
enum { INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NOT_INITIALIZED = 3, NO_DEVICE = 100, INVALID_CONTEXT = 201, INVALID_PTX = 218, NOT_FOUND = 500 };

static struct context { int gpu; double clock; size_t used; } contexts[64];
static int count = -1;
static __thread struct context *current;
static const size_t memory = 8 << 20;
#define IN_CONTEXT if (!current) return INVALID_CONTEXT

static int is_visible(int gpu) {
  const char *list = getenv("CUDA_VISIBLE_DEVICES");
  return !list || strchr(list, '0' + gpu);
}

int cuInit(unsigned flags) {
  while (has(-1, "init-hang")) sleep(1);
  if (has(-1, "init-error")) return number(-1, "init-error", 0);
  count = 0;
  for (int gpu = 0; gpu < 10; gpu++)
    if (has(gpu, "") && !has(gpu, "lost") && !has(gpu, "unreachable") && is_visible(gpu)) contexts[count++].gpu = gpu;
  return count ? 0 : NO_DEVICE;
}

int cuGetErrorName(int code, const char **name) {
  *name = code == 803 ? "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH" : code == 2 ? "CUDA_ERROR_OUT_OF_MEMORY" : NULL;
  return *name ? 0 : INVALID_VALUE;
}

int cuDeviceGetCount(int *found) { *found = count; return count < 0 ? NOT_INITIALIZED : 0; }
int cuDeviceGet(int *device, int ordinal) { *device = ordinal; return ordinal < count ? 0 : INVALID_VALUE; }
int cuDeviceGetName(char *name, int length, int device) { snprintf(name, length, "NVIDIA H100 80GB HBM3"); return 0; }
int cuDeviceGetPCIBusId(char *bus, int length, int device) { snprintf(bus, length, "0000:%dA:00.0", contexts[device].gpu + 1); return 0; }
int cuDeviceGetUuid(char *id, int device) { memset(id, 0, 16); id[15] = contexts[device].gpu; return 0; }
int cuDeviceGetAttribute(int *value, int attribute, int device) { *value = 0; return 0; }

int cuDevicePrimaryCtxRetain(struct context **context, int device) {
  *context = &contexts[device];
  return number(contexts[device].gpu, "context-error", 0);
}

int cuCtxSetCurrent(struct context *context) { current = context; return 0; }

int cuModuleLoadData(char **module, const char *ptx) {
  IN_CONTEXT;
  *module = strdup(ptx);
  return strstr(ptx, ".address_size 64") ? 0 : INVALID_PTX;
}

int cuModuleGetFunction(kernel_function **function, const char *module, const char *name) {
  char entry[100];
  snprintf(entry, sizeof entry, ".entry %s(", name);
  *function = !strcmp(name, "fill") ? fill : !strcmp(name, "count_wrong") ? count_wrong : !strcmp(name, "compute") ? compute : NULL;
  return *function && strstr(module, entry) ? 0 : NOT_FOUND;
}

int cuMemGetInfo_v2(size_t *free, size_t *total) { IN_CONTEXT; *total = 2 * memory; *free = memory; return 0; }

int cuMemAlloc_v2(void **buffer, size_t size) {
  IN_CONTEXT;
  current->used += size;
  *buffer = malloc(size);
  return current->used > memory ? OUT_OF_MEMORY : 0;
}

int cuMemAllocHost_v2(void **buffer, size_t size) { IN_CONTEXT; *buffer = malloc(size); return 0; }

int cuEventCreate(double **event, unsigned flags) { IN_CONTEXT; *event = calloc(1, sizeof **event); return 0; }
int cuEventRecord(double *event, void *stream) { IN_CONTEXT; *event = current->clock; return 0; }
int cuEventSynchronize(double *event) { IN_CONTEXT; return 0; }
int cuEventElapsedTime(float *milliseconds, double *start, double *end) { *milliseconds = 1000 * (*end - *start); return 0; }

static int copy(void *to, const void *from, size_t size) {
  IN_CONTEXT;
  memcpy(to, from, size);
  current->clock += size / (50e9 * number(current->gpu, "copy-speed", 1));
  return 0;
}

int cuMemcpyDtoHAsync_v2(void *to, const void *from, size_t size, void *stream) { return copy(to, from, size); }

int cuMemcpyHtoDAsync_v2(char *to, const void *from, size_t size, void *stream) {
  int code = copy(to, from, size);
  if (!code && has(current->gpu, "wrong-copy")) to[size / 2] ^= 1;
  return code;
}

int cuLaunchKernel(kernel_function *function, unsigned blocks, unsigned blocks_y, unsigned blocks_z,
                   unsigned threads, unsigned threads_y, unsigned threads_z, unsigned shared, void *stream, void **args, void **extra) {
  IN_CONTEXT;
  if (threads > 1024 || blocks_y * blocks_z * threads_y * threads_z != 1 || shared || stream || extra) return INVALID_VALUE;
  ulong *data = *(ulong **)args[0], *answers = *(ulong **)args[1];
  uint amount = *(uint *)args[3];
  int gpu = current->gpu;
  for (thread = 0; thread < blocks * threads; thread++) function(data, answers, *(ulong *)args[2], amount);
  if (function != compute) {
    current->clock += 8.0 * amount / 2.5e12;
    if (function == fill && has(gpu, "wrong-memory")) data[amount - 1] |= 1 << 9; // a bit that is stuck
    return 0;
  }
  static __thread int is_marked[10];
  if (!is_marked[gpu]++) flock(open(path_of(gpu, "loaded"), O_CREAT | O_RDONLY, 0666), LOCK_SH); // held until the program ends
  current->clock += 24.0 * THREADS * amount / (4e8 * number(gpu, "speed", 1));
  usleep(number(-1, "pause", 80000));
  while (has(gpu, "hang")) sleep(1);
  if (has(gpu, "crash")) *(volatile int *)0 = 0;
  if (has(gpu, "wrong-answer")) answers[THREADS / 3] ^= 1 << 20;
  return 0;
}
