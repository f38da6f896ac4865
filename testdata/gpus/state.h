// What the stand-ins in C share.
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

// The GPU -1 is the node as a whole.
static const char *path_of(int gpu, const char *file) {
  static __thread char path[4096];
  const char *folder = getenv("STANDIN_GPUS") ?: "/run/gpus";
  if (gpu < 0) snprintf(path, sizeof path, "%s/%s", folder, file);
  else snprintf(path, sizeof path, "%s/%d/%s", folder, gpu, file);
  return path;
}

static inline int has(int gpu, const char *file) { return access(path_of(gpu, file), F_OK) == 0; }

static inline double number(int gpu, const char *file, double otherwise) {
  FILE *text = fopen(path_of(gpu, file), "r");
  if (!text) return otherwise;
  if (fscanf(text, "%lf", &otherwise) != 1) abort();
  fclose(text);
  return otherwise;
}
