// Locking, resuming, retrying and checking a download, with a progress bar on a terminal.
#include "hub/download.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <nettle/nettle-meta.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "files.h"
#include "hub/http.h"
#include "report.h"

enum {
    MOST_FRUITLESS_ATTEMPTS = 3,
    BAR_WIDTH = 20,
};

typedef struct download {
    const remote_file *file;
    const char *partial_path;
    int descriptor;
    uint64_t size; // Of the partial file.

    uint64_t received; // By this process.
    double started;
    double shown;
} download;

static void show_progress(download *job) {
    double now = seconds_now();
    if (now - job->shown < 0.1 || !isatty(STDERR_FILENO)) {
        return;
    }
    job->shown = now;

    double share = (double)job->size / (double)job->file->size;
    char bar[BAR_WIDTH + 1] = {0};
    memset(bar, '#', (size_t)(share * BAR_WIDTH));
    fprintf(stderr, "\r[%-*s] %3.0f%%  %s  %s/s\x1b[K", BAR_WIDTH, bar, 100 * share,
            format_size(job->size),
            format_size((double)job->received / (now - job->started + 1e-3)));
}

static trv_status discard(download *job) {
    job->size = 0;
    return ftruncate(job->descriptor, 0) == 0 ? TRV_OK
                                              : fail_system("cannot write %s", job->partial_path);
}

static trv_status receive(void *user, uint64_t offset, const char *bytes, size_t size) {
    download *job = user;
    TRY(offset == 0 ? discard(job) : TRV_OK);
    if (offset != job->size) {
        return fail("asked for the bytes from %" PRIu64 ", and got those from %" PRIu64, job->size,
                    offset);
    }
    if (size > job->file->size - job->size) {
        TRY(discard(job));
        return fail("the hub sends more than its size of %" PRIu64 " bytes", job->file->size);
    }

    while (size > 0) {
        ssize_t written = pwrite(job->descriptor, bytes, size, (off_t)job->size);
        if (written < 0) {
            return fail_system("cannot write %s", job->partial_path);
        }
        bytes += written;
        size -= written;
        job->size += written;
        job->received += written;
    }

    show_progress(job);
    return TRV_OK;
}

static trv_status attempt(download *job, bool *out_may_retry) {
    http_request request = {job->file->path, job->size, receive, job};
    http_response response;
    trv_status status = http_fetch(&request, &response);
    if (job->shown > 0) {
        fputs("\r\x1b[K", stderr);
    }

    *out_may_retry = !status || response.may_retry || response.code == HTTP_BAD_RANGE;
    if (response.code == HTTP_BAD_RANGE) {
        trv_status_release(discard(job));
    }
    if (!status && job->size < job->file->size) {
        return fail("the download stopped at %" PRIu64 " of %" PRIu64 " bytes", job->size,
                    job->file->size);
    }
    return status;
}

// Tries again for as long as attempts get further.
static trv_status fetch_rest(download *job) {
    uint64_t furthest = job->size;
    for (int fruitless = 0; job->size < job->file->size;) {
        bool may_retry = false;
        trv_status status = attempt(job, &may_retry);

        fruitless = job->size > furthest ? 0 : fruitless + 1;
        furthest = job->size > furthest ? job->size : furthest;
        if (!may_retry || fruitless == MOST_FRUITLESS_ATTEMPTS) {
            return status;
        }
        trv_status_release(status);
        usleep(fruitless * 250000);
    }
    return TRV_OK;
}

// Hashes what is on the disk. Git hashes a header, which ends in a NUL, before the content.
static trv_status compute_hash(const download *job, const char **out_hash) {
    bool is_git = strlen(job->file->hash) == SHA1_DIGITS;
    const struct nettle_hash *method = is_git ? &nettle_sha1 : &nettle_sha256;
    void *state = keep(allocate(1, method->context_size));
    method->init(state);
    if (is_git) {
        const char *header = format_text("blob %" PRIu64, job->size);
        method->update(state, strlen(header) + 1, (const uint8_t *)header);
    }

    uint8_t block[1 << 16];
    ssize_t count = 0;
    for (off_t at = 0; (count = pread(job->descriptor, block, sizeof block, at)) > 0; at += count) {
        method->update(state, count, block);
    }
    if (count < 0) {
        return fail_system("cannot read %s", job->partial_path);
    }

    method->digest(state, method->digest_size, block);
    *out_hash = "";
    for (size_t i = 0; i < method->digest_size; i++) {
        *out_hash = format_text("%s%02x", *out_hash, block[i]);
    }
    return TRV_OK;
}

static trv_status fetch_and_check(download *job) {
    for (;;) {
        bool resumed = job->size > 0;
        const char *hash = "";
        TRY(fetch_rest(job));
        TRY(compute_hash(job, &hash));
        if (strcmp(hash, job->file->hash) == 0) {
            return TRV_OK;
        }

        // The fault may be in what an earlier attempt left.
        TRY(discard(job));
        if (!resumed) {
            return fail("the download is damaged: expected the hash %s, found %s", job->file->hash,
                        hash);
        }
    }
}

static trv_status fill_blob(download *job, const char *blob) {
    off_t size = lseek(job->descriptor, 0, SEEK_END);
    job->size = size;
    TRY(size < 0 || job->size > job->file->size ? discard(job) : TRV_OK);

    note("%s %s (%s)", job->size > 0 ? "resuming" : "downloading", job->file->name,
         format_size(job->file->size));
    TRY(fetch_and_check(job));

    if (fsync(job->descriptor) != 0 || rename(job->partial_path, blob) != 0) {
        return fail_system("cannot write %s", blob);
    }
    return TRV_OK;
}

static bool is_whole(const char *blob, const remote_file *file) {
    struct stat facts;
    return stat(blob, &facts) == 0 && (uint64_t)facts.st_size == file->size;
}

static trv_status download_locked(const char *blob, const remote_file *file) {
    download job = {file, format_text("%s.incomplete", blob), .started = seconds_now()};
    TRY(make_parent_folders(blob));
    job.descriptor = open(job.partial_path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (job.descriptor < 0) {
        return fail_system("cannot create %s", job.partial_path);
    }

    trv_status status = fill_blob(&job, blob);
    close(job.descriptor);
    if (status && job.size == 0) {
        unlink(job.partial_path);
    }
    return status;
}

trv_status download_blob(const repository *repo, const remote_file *file) {
    const char *blob = format_text("%s/blobs/%s", repo->folder, file->hash);
    if (is_whole(blob, file)) {
        return TRV_OK;
    }

    const char *lock_path = format_text("%s/%s.lock", repo->lock_folder, file->hash);
    TRY(make_parent_folders(lock_path));
    int lock = open(lock_path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (lock < 0) {
        return fail_system("cannot create %s", lock_path);
    }

    // Where the file system has no locks, the hash still keeps a mixed-up file from being used.
    if (flock(lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        note("waiting for another download of %s", file->name);
        flock(lock, LOCK_EX);
    }

    trv_status status = is_whole(blob, file) ? TRV_OK : download_locked(blob, file);
    close(lock);
    return status;
}
