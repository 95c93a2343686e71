#include "base/file_output.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static trv_status cannot_write(const trv_file_output *output, int error) {
    return trv_fail_system(error, "cannot write %s", output->path);
}

trv_status trv_file_output_open(const trv_allocator *allocator, const char *path,
                                trv_file_output *out_output) {
    *out_output = (trv_file_output){allocator, path};
    struct stat old;
    bool exists = stat(path, &old) == 0;

    // /dev/stdout may lead to a file that has no name.
    if (exists && (!S_ISREG(old.st_mode) || old.st_nlink == 0)) {
        out_output->descriptor = open(path, O_WRONLY | O_TRUNC | O_CLOEXEC);
        return out_output->descriptor < 0 ? cannot_write(out_output, errno) : TRV_OK;
    }

    TRV_TRY(trv_partial_create(allocator, path, false, &out_output->partial));
    out_output->descriptor = out_output->partial.descriptor;
    if (exists) {
        // Only a file system without permissions refuses.
        (void)fchmod(out_output->descriptor, old.st_mode & 0777);
    }
    return TRV_OK;
}

// These three give errno's value.
static int write_all(int descriptor, const char *data, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t written = write(descriptor, data + done, size - done);
        if (written >= 0) {
            done += written;
        } else if (errno != EINTR) {
            return errno;
        }
    }
    return 0;
}

// A write past `ulimit -f` raises SIGXFSZ, which would end the host.
static int write_to_disk(const trv_file_output *output, const char *data, size_t size) {
    struct rlimit limit;
    bool passes_limit = getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY &&
                        output->size + size > limit.rlim_cur;
    return passes_limit ? EFBIG : write_all(output->descriptor, data, size);
}

// So would the SIGPIPE from a pipe whose reader has left.
static int write_directly(const trv_file_output *output, const char *data, size_t size) {
    sigset_t broken_pipe;
    sigset_t host_mask;
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken_pipe, &host_mask);

    int error = write_all(output->descriptor, data, size);
    if (error == EPIPE) {
        sigtimedwait(&broken_pipe, NULL, &(struct timespec){0});
    }
    pthread_sigmask(SIG_SETMASK, &host_mask, NULL);
    return error;
}

trv_status trv_file_output_write(trv_file_output *output, const void *data, size_t size) {
    int error = (output->partial.path ? write_to_disk : write_directly)(output, data, size);
    output->size += size;
    output->is_synced = false;
    return error ? cannot_write(output, error) : TRV_OK;
}

trv_status trv_file_output_sync(trv_file_output *output) {
    if (output->is_synced) {
        return TRV_OK;
    }

    // EINVAL is from a file that has nothing to wait for.
    if (!output->skips_sync && fsync(output->descriptor) != 0 && errno != EINVAL) {
        return cannot_write(output, errno);
    }

    // Some file systems report a failed write only on closing. Closing a copy keeps the lock.
    int copy = fcntl(output->descriptor, F_DUPFD_CLOEXEC, 0);
    output->is_synced = copy >= 0 && close(copy) == 0;
    return output->is_synced ? TRV_OK : cannot_write(output, errno);
}

trv_status trv_file_output_close(trv_file_output *output, trv_status status) {
    if (!output->partial.path) {
        return close(output->descriptor) != 0 && !status ? cannot_write(output, errno) : status;
    }

    status = status ? status : trv_file_output_sync(output);
    status = status ? status : trv_partial_publish(&output->partial);
    trv_partial_free(&output->partial);
    return status;
}

trv_status trv_file_write(const trv_allocator *allocator, const char *path, trv_string bytes) {
    trv_file_output output;
    TRV_TRY(trv_file_output_open(allocator, path, &output));
    return trv_file_output_close(&output, trv_file_output_write(&output, bytes.data, bytes.size));
}
