// Decides whether a model comes from a path, the cache or the network.
#include "hub/hub.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "hub/remote.h"
#include "hub/selection.h"
#include "input.h"
#include "language/encoder.h"
#include "report.h"

static bool offline;

const option hub_options[] = {
    {0, "offline", NULL, "Never use the network", .flag = &offline, .is_local = true},
    {0},
};

static bool is_offline(void) {
    const char *value = environment("HF_HUB_OFFLINE");
    return offline || (value && strcasestr("|1|on|yes|true|", format_text("|%s|", value)));
}

static bool succeeds(trv_status status) {
    bool succeeded = !status;
    trv_status_release(status);
    return succeeded;
}

// A snapshot that another program has filled may lack small files that the hub has. It is `usable`
// if the model loads without them, and `complete` if there is no reason to ask.
typedef struct cached_model {
    const char *usable;
    const char *complete;
} cached_model;

static cached_model examine(const repository *repo, const char *commit, model_need need) {
    const char *snapshot = snapshot_folder(repo, commit);
    text_list names = list_files(snapshot);
    text_list files = {0};

    if (selects_gguf(names, repo->tag, need)) {
        bool whole = succeeds(select_gguf(names, repo->tag, &files));
        const char *path = whole ? format_text("%s/%s", snapshot, files.items[0]) : NULL;
        return (cached_model){path, path};
    }

    bool usable = need & NEED_WEIGHTS ? has_name(names, "config.json") &&
                                            succeeds(select_weights(names, snapshot, &files))
                                      : has_tokenizer(names);
    bool complete = usable;
    for (const folder_file *file = folder_files; file->name; file++) {
        if (file->is_essential && file->need & need && !has_name(names, file->name)) {
            complete = complete && is_marked_absent(repo, commit, file->name);
        }
    }

    // `transformers` leaves out the modules, without which an encoder would pool in another way.
    if (complete && need & NEED_WEIGHTS && !has_name(names, MODULE_LIST)) {
        complete = is_marked_absent(repo, commit, MODULE_LIST) || !is_encoder_folder(snapshot);
    }
    return (cached_model){usable ? snapshot : NULL, complete ? snapshot : NULL};
}

static cached_model search_cache(const repository *repo, model_need need) {
    const char *commit = cached_commit(repo);
    cached_model found = commit ? examine(repo, commit, need) : (cached_model){0};

    // Pulling one quantization at a newer commit must not hide the others.
    if (repo->tag) {
        text_list commits = list_folder(format_text("%s/snapshots", repo->folder));
        for (size_t i = 0; i < commits.count && !found.usable; i++) {
            found = examine(repo, commits.items[i], need);
        }
    }
    return found;
}

const char *find_cached_model(const repository *repo, model_need need) {
    return search_cache(repo, need).usable;
}

static trv_status use_cache_only(const repository *repo, const char *name, model_need need,
                                 const char **out_path) {
    cached_model cached = search_cache(repo, need);
    *out_path = cached.usable;
    if (cached.usable && !cached.complete && is_encoder_folder(cached.usable)) {
        note("trivet: the cache may lack files of %s, such as those of its pooling", name);
    }
    if (!*out_path) {
        return fail("%s is not a file, nor in the cache at %s, and the network is off (--offline "
                    "or HF_HUB_OFFLINE)",
                    name, hub_cache());
    }
    return TRV_OK;
}

// "models/llama.gguf" has the form of an id, but is surely a path with a mistake in it.
static bool looks_like_file(const char *id) {
    const char *extension = strrchr(id, '.');
    return extension && strcasestr("|.gguf|.safetensors|.json|.mlir|.onnx|.mtx|.tns|.npy|",
                                   format_text("|%s|", extension));
}

trv_status find_model(const char *name, model_need need, const char **out_path) {
    *out_path = name;
    if (access(name, F_OK) == 0) {
        return TRV_OK;
    }

    int error = errno;
    repository repo;
    if (!parse_repository(name, &repo) || (!repo.tag && looks_like_file(repo.id))) {
        errno = error;
        return fail_system("cannot open %s", name);
    }
    if (is_offline()) {
        return use_cache_only(&repo, name, need, out_path);
    }

    cached_model cached = search_cache(&repo, need);
    *out_path = cached.complete;
    trv_status status = cached.complete ? TRV_OK : fetch_model(&repo, need, out_path);
    if (status && cached.usable) {
        note("trivet: using what the cache has of %s: %s", name, trv_status_message(status));
        trv_status_release(status);
        *out_path = cached.usable;
        return TRV_OK;
    }
    return annotate(status, format_text("%s is not a file, and cannot be downloaded", name));
}

trv_status pull_model(const char *name, const char **out_path) {
    repository repo;
    if (!parse_repository(name, &repo)) {
        usage_error("expected ORG/NAME or ORG/NAME:TAG, found '%s'", name);
    }
    if (is_offline()) {
        return use_cache_only(&repo, name, NEED_EVERYTHING, out_path);
    }
    return annotate(fetch_model(&repo, NEED_EVERYTHING, out_path), name);
}
