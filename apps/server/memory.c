#include "server/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

// A container sees its own control group at the root: the first file in version 2, and the second
// in version 1.
static const char *const limit_files[] = {"/sys/fs/cgroup/memory.max",
                                          "/sys/fs/cgroup/memory/memory.limit_in_bytes"};

// 0 stands for no limit.
static uint64_t limit_to(uint64_t bytes, uint64_t limit) {
    return limit > 0 && limit < bytes ? limit : bytes;
}

// 0 if the file is missing or says "max".
static uint64_t read_limit(const char *path) {
    FILE *file = fopen(path, "re");
    if (!file) {
        return 0;
    }

    char line[32];
    uint64_t limit = fgets(line, sizeof line, file) ? strtoull(line, NULL, 10) : 0;
    fclose(file);
    return limit;
}

uint64_t usable_memory(void) {
    uint64_t bytes = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    for (size_t i = 0; i < sizeof limit_files / sizeof limit_files[0]; i++) {
        bytes = limit_to(bytes, read_limit(limit_files[i]));
    }

    struct rlimit space;
    return getrlimit(RLIMIT_AS, &space) == 0 ? limit_to(bytes, space.rlim_cur / 2) : bytes;
}
