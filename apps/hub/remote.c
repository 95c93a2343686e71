// Reads the hub's listing of a repository, and fetches the files that the selection asks for.
#include "hub/remote.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "hub/download.h"
#include "hub/http.h"
#include "hub/selection.h"
#include "json.h"
#include "report.h"

enum {
    LARGEST_LISTING = 64 << 20
};

typedef struct listing {
    const repository *repo;
    const char *commit;
    const char *snapshot;
    json_value files;
    text_list names; // Of the files, in their order.
} listing;

static trv_status collect(void *user, uint64_t offset, const char *bytes, size_t size) {
    (void)offset;
    buffer *all = user;
    if (all->size + size > LARGEST_LISTING) {
        return fail("the hub's list of files is larger than %s", format_size(LARGEST_LISTING));
    }

    append_bytes(all, bytes, size);
    return TRV_OK;
}

static trv_status read_listing(const repository *repo, listing *out_listing) {
    buffer all = {allocate(1, 1)};
    http_request request = {format_text("/api/models/%s/revision/main?blobs=true", repo->id),
                            .receive = collect, .user = &all};
    trv_status status = http_fetch(&request, &(http_response){0});
    keep(all.data);
    TRY(status);

    json_value root = NULL;
    TRY(annotate(json_parse(all.data, all.size, &root), "the hub's list of files"));
    const char *commit = json_text(json_member(root, "sha"));
    if (!is_hash(commit, SHA1_DIGITS)) {
        return fail("the hub's list of files names no valid commit");
    }

    *out_listing =
        (listing){repo, commit, snapshot_folder(repo, commit), json_member(root, "siblings")};
    for (size_t i = 0; i < json_count(out_listing->files); i++) {
        const char *name = json_text(json_member(json_at(out_listing->files, i), "rfilename"));
        text_list_add(&out_listing->names, name ? name : "");
    }
    return TRV_OK;
}

// A mirror's listing may leave out sizes and hashes. The file's own headers have them too.
static trv_status describe(const listing *list, remote_file *file) {
    size_t index = 0;
    while (strcmp(list->names.items[index], file->name) != 0) {
        index++;
    }

    json_value entry = json_at(list->files, index);
    json_value large = json_member(entry, "lfs");
    http_response facts = {
        .hash = json_text(json_is_object(large) ? json_member(large, "sha256")
                                                : json_member(entry, "blobId")),
        .size = json_text(json_member(json_is_object(large) ? large : entry, "size")),
    };
    if (!facts.hash || !facts.size) {
        TRY(http_fetch(&(http_request){file->path}, &facts));
    }

    if (!is_hash(facts.hash, SHA1_DIGITS) && !is_hash(facts.hash, SHA256_DIGITS)) {
        return fail("the hub gives no valid hash for it");
    }
    if (!facts.size || !facts.size[0] || facts.size[strspn(facts.size, "0123456789")]) {
        return fail("the hub gives no valid size for it");
    }

    file->hash = facts.hash;
    file->size = strtoull(facts.size, NULL, 10);
    return TRV_OK;
}

// The name must be in the listing.
static trv_status fetch_file(const listing *list, const char *name) {
    if (!is_safe_file_name(name)) {
        return fail("refused the file name '%s', which would leave the cache", escape_path(name));
    }

    remote_file file = {
        name, format_text("/%s/resolve/%s/%s", list->repo->id, list->commit, escape_path(name))};
    TRY(annotate(describe(list, &file), name));

    struct stat facts;
    if (stat(format_text("%s/%s", list->snapshot, name), &facts) == 0 &&
        (uint64_t)facts.st_size == file.size) {
        return TRV_OK;
    }

    TRY(annotate(download_blob(list->repo, &file), name));
    return link_blob(list->repo, list->commit, name, file.hash);
}

static trv_status fetch_files(const listing *list, text_list names) {
    for (size_t i = 0; i < names.count; i++) {
        TRY(fetch_file(list, names.items[i]));
    }
    return TRV_OK;
}

static trv_status fetch_folder(const listing *list, model_need need) {
    text_list weights = {0};
    if (need & NEED_WEIGHTS) {
        if (!has_name(list->names, "model.safetensors") && has_name(list->names, SHARD_INDEX)) {
            TRY(fetch_file(list, SHARD_INDEX));
        }
        TRY(select_weights(list->names, list->snapshot, &weights));
    }

    TRY(fetch_files(list, select_extra_files(list->names, need)));
    if (need & NEED_WEIGHTS && !has_name(list->names, MODULE_LIST)) {
        TRY(mark_absent(list->repo, list->commit, MODULE_LIST));
    }
    for (const folder_file *file = folder_files; file->name; file++) {
        if (file->need & need) {
            TRY(has_name(list->names, file->name)
                    ? fetch_file(list, file->name)
                    : mark_absent(list->repo, list->commit, file->name));
        }
    }
    return fetch_files(list, weights);
}

trv_status fetch_model(const repository *repo, model_need need, const char **out_path) {
    listing list = {0};
    TRY(read_listing(repo, &list));

    if (selects_gguf(list.names, repo->tag, need)) {
        text_list parts = {0};
        TRY(select_gguf(list.names, repo->tag, &parts));
        TRY(fetch_files(&list, parts));
        *out_path = format_text("%s/%s", list.snapshot, parts.items[0]);
    } else {
        TRY(fetch_folder(&list, need));
        *out_path = list.snapshot;
    }

    // Last, so that an update that is cut off leaves the earlier commit in use.
    return set_cached_commit(repo, list.commit);
}
