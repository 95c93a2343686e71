// Loaded into the command with LD_PRELOAD, to make one chosen call to the system go wrong.
//
//     FAULT=kill:N    SIGKILL at the Nth call that changes the disk. A write gets halfway.
//     FAULT=full:N    That call, and every later one that needs space, fails with ENOSPC.
//
// It prints "fault" to stderr when it strikes, so that a test knows when it has tried every N.
//
// COUNTDOWN names a file with one int64, which a test may set at any time. Allocations count it
// down, and the one that reaches 0 is refused. The first thread's small ones do not count.
#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define REAL(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

enum {
    SMALL_BYTES = 16 << 10
};

static atomic_long calls;

static void announce(void) {
    REAL(write)(STDERR_FILENO, "fault\n", strlen("fault\n"));
}

// Counts a call, and tells whether it is at or after the chosen one.
static bool is_struck(void) {
    const char *fault = getenv("FAULT");
    long chosen = fault ? strtol(strchr(fault, ':') + 1, NULL, 10) : 0;
    long number = ++calls;
    if (number == chosen) {
        announce();
    }
    return chosen > 0 && number >= chosen;
}

static int strike(void) {
    const char *fault = getenv("FAULT");
    if (fault && strncmp(fault, "kill", strlen("kill")) == 0) {
        raise(SIGKILL);
    }
    errno = ENOSPC;
    return -1;
}

static bool is_written_file(int descriptor) {
    struct stat facts;
    return fstat(descriptor, &facts) == 0 && S_ISREG(facts.st_mode) &&
           (fcntl(descriptor, F_GETFL) & O_ACCMODE) != O_RDONLY;
}

static _Atomic int64_t *countdown;

__attribute__((constructor)) static void map_countdown(void) {
    const char *path = getenv("COUNTDOWN");
    if (path) {
        countdown = mmap(NULL, sizeof *countdown, PROT_READ | PROT_WRITE, MAP_SHARED,
                         open(path, O_RDWR), 0);
    }
}

static bool is_refused(size_t size) {
    return countdown && *countdown > 0 && (size > SMALL_BYTES || gettid() != getpid()) &&
           --*countdown == 0;
}

// dlsym itself allocates, so these go by glibc's own names.
void *real_malloc(size_t size) __asm__("__libc_malloc");
void *real_calloc(size_t count, size_t size) __asm__("__libc_calloc");
void *real_realloc(void *memory, size_t size) __asm__("__libc_realloc");

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
void *malloc(size_t size) {
    return is_refused(size) ? NULL : real_malloc(size);
}

void *calloc(size_t count, size_t size) {
    return is_refused(count * size) ? NULL : real_calloc(count, size);
}

void *realloc(void *memory, size_t size) {
    return is_refused(size) ? NULL : real_realloc(memory, size);
}

ssize_t write(int descriptor, const void *data, size_t size) {
    bool fails = is_written_file(descriptor) && is_struck();
    ssize_t written = REAL(write)(descriptor, data, fails ? size / 2 : size);
    return fails ? strike() : written;
}

ssize_t pwrite(int descriptor, const void *data, size_t size, off_t offset) {
    bool fails = is_struck();
    ssize_t written = REAL(pwrite)(descriptor, data, fails ? size / 2 : size, offset);
    return fails ? strike() : written;
}

// A failure here or on closing means that bytes which `write` took are lost. No test outlasts a
// power cut, so this one does not wait for the disk.
int fsync(int descriptor) {
    return is_struck() && ftruncate(descriptor, 0) == 0 ? strike() : 0;
}

// That is reported only once, and so not for a file that has its name already.
int close(int descriptor) {
    char link[32];
    char path[4096] = {0};
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    bool fails = readlink(link, path, sizeof path - 1) > 0 && strstr(path, "-partial") &&
                 strcmp(strrchr(path, '-'), "-partial") == 0 && is_written_file(descriptor) &&
                 is_struck() && ftruncate(descriptor, 0) == 0;
    int result = REAL(close)(descriptor);
    return fails ? strike() : result;
}

int rename(const char *from, const char *to) {
    return is_struck() ? strike() : REAL(rename)(from, to);
}

int renameat2(int from_folder, const char *from, int to_folder, const char *to, unsigned flags) {
    return is_struck() ? strike() : REAL(renameat2)(from_folder, from, to_folder, to, flags);
}

int symlink(const char *target, const char *path) {
    return is_struck() ? strike() : REAL(symlink)(target, path);
}

int mkdir(const char *path, mode_t mode) {
    return access(path, F_OK) != 0 && is_struck() ? strike() : REAL(mkdir)(path, mode);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
