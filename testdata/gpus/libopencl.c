// Passes each call on to the real OpenCL loader, but presents pocl's CPU as a GPU at 0000:1a:00.0.
// With the file wrong-answer, it flips a bit in every answer of the kernel compute.
#include <dlfcn.h>
#include <stdint.h>
#include <string.h>

#include "state.h"

#define ARGS long a, long b, long c, long d, long e, long f, long g, long h, long i, long j
#define REAL(name) ((long (*)(ARGS))dlsym(dlopen(LOADER, RTLD_NOW), #name))(a, b, c, d, e, f, g, h, i, j)
#define PASS_ON(name) long name(ARGS) { return REAL(name); }

PASS_ON(clGetPlatformIDs) PASS_ON(clCreateContext) PASS_ON(clCreateCommandQueue) PASS_ON(clCreateProgramWithSource)
PASS_ON(clBuildProgram) PASS_ON(clCreateBuffer) PASS_ON(clSetKernelArg) PASS_ON(clWaitForEvents) PASS_ON(clGetEventProfilingInfo)
PASS_ON(clReleaseEvent) PASS_ON(clEnqueueWriteBuffer) PASS_ON(clEnqueueMapBuffer)

enum { CPU = 2, GPU = 4, DEVICE_TYPE = 0x1000, MEMORY_SIZE = 0x101F, PCI_BUS_INFO = 0x410F };
static long compute, last_launched;

long clGetDeviceIDs(ARGS) {
  b = b == GPU ? CPU : 0;
  return REAL(clGetDeviceIDs);
}

long clGetDeviceInfo(ARGS) {
  switch ((int)b) {
  case DEVICE_TYPE: *(uint64_t *)d = has(0, "says-cpu") ? CPU | GPU : GPU; return 0;
  case MEMORY_SIZE: *(uint64_t *)d = 16 << 20; return 0;
  case PCI_BUS_INFO: memcpy((void *)d, (uint32_t[]){0, 0x1a, 0, 0}, 16); return 0;
  }
  return REAL(clGetDeviceInfo);
}

long clCreateKernel(ARGS) {
  long made = REAL(clCreateKernel);
  if (!strcmp((char *)b, "compute")) compute = made;
  return made;
}

long clEnqueueNDRangeKernel(ARGS) {
  last_launched = b;
  return REAL(clEnqueueNDRangeKernel);
}

long clEnqueueReadBuffer(ARGS) {
  c = 1; // it waits, so that the bit stays flipped
  long code = REAL(clEnqueueReadBuffer);
  if (last_launched == compute && has(0, "wrong-answer")) ((char *)f)[e / 2] ^= 1;
  return code;
}
