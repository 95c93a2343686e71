// How much memory the process can take before the system ends it.
#ifndef TRIVET_APPS_SERVER_MEMORY_H
#define TRIVET_APPS_SERVER_MEMORY_H

#include <stdint.h>

// The least of the machine's memory, a container's limit and half of a limited address space.
uint64_t usable_memory(void);

#endif
