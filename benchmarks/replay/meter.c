/* Preloaded into every job's steps: notes the CPU time of each test process as it ends. */
#define _GNU_SOURCE
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

__attribute__((destructor)) static void note(void) {
  const char *name = program_invocation_short_name, *job = getenv("RIGCI_JOB");
  if (!job || !(strstr(name, "python") || strstr(name, "Test"))) return;
  FILE *meter = fopen(getenv("REPLAY_METER"), "a");
  if (!meter) return;
  fprintf(meter, "%s %f\n", job, (double)clock() / CLOCKS_PER_SEC);
  fclose(meter);
}
