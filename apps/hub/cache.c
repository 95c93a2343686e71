// Paths in the Hugging Face cache, and the small files that say what it holds.
#include "hub/cache.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "files.h"
#include "input.h"
#include "report.h"

enum {
    COMMIT_DIGITS = 40,
    DEEPEST_FOLDER = 8,
};

// Python expands a leading tilde in these variables, so people write one.
static const char *folder_variable(const char *name) {
    const char *value = environment(name);
    if (value && strncmp(value, "~/", 2) == 0 && environment("HOME")) {
        return format_text("%s%s", environment("HOME"), value + 1);
    }
    return value;
}

const char *hub_home(void) {
    const char *home = folder_variable("HF_HOME");
    const char *caches = user_cache_folder();
    return home ? home : format_text("%s/huggingface", caches ? caches : ".cache");
}

const char *hub_cache(void) {
    const char *cache = folder_variable("HF_HUB_CACHE");
    cache = cache ? cache : folder_variable("HUGGINGFACE_HUB_CACHE");
    return cache ? cache : format_text("%s/hub", hub_home());
}

// The length of the name at the start of `text`, by the hub's rules for either part of an id.
static size_t name_length(const char *text) {
    size_t length =
        strspn(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-");
    return length <= 96 && !strchr(".-", text[0]) ? length : 0;
}

bool parse_repository(const char *name, repository *out_repository) {
    size_t owner = name_length(name);
    size_t model = owner > 0 && name[owner] == '/' ? name_length(name + owner + 1) : 0;
    if (model == 0) {
        return false;
    }

    const char *rest = name + owner + 1 + model;
    const char *id = format_text("%.*s", (int)(rest - name), name);
    if ((rest[0] && (rest[0] != ':' || !rest[1])) || strstr(id, "..") || strstr(id, "--")) {
        return false;
    }

    const char *folder = format_text("models--%.*s--%s", (int)owner, id, id + owner + 1);
    *out_repository = (repository){
        .id = id,
        .tag = rest[0] ? rest + 1 : NULL,
        .folder = format_text("%s/%s", hub_cache(), folder),
        .lock_folder = format_text("%s/.locks/%s", hub_cache(), folder),
    };
    return true;
}

const char *id_of_folder(const char *path) {
    static const char prefix[] = "models--";
    const char *owner = strncmp(path, prefix, strlen(prefix)) == 0 ? path + strlen(prefix) : NULL;
    const char *dashes = owner ? strstr(owner, "--") : NULL;
    return dashes ? format_text("%.*s/%.*s", (int)(dashes - owner), owner,
                                (int)strcspn(dashes + 2, "/"), dashes + 2)
                  : NULL;
}

bool is_hash(const char *text, size_t digits) {
    return text && strlen(text) == digits && strspn(text, "0123456789abcdef") == digits;
}

bool is_safe_file_name(const char *name) {
    for (const char *byte = name; *byte; byte++) {
        if ((unsigned char)*byte < ' ' || *byte == '\\') {
            return false;
        }
    }

    const char *framed = format_text("/%s/", name);
    return !strstr(framed, "//") && !strstr(framed, "/./") && !strstr(framed, "/../");
}

const char *cached_commit(const repository *repo) {
    input_text text = {0};
    trv_status status = read_text(format_text("%s/refs/main", repo->folder), KEEP_LINE_ENDS, &text);
    if (status) {
        trv_status_release(status);
        return NULL;
    }

    const char *commit = format_text("%.*s", (int)strcspn(text.data, " \r\n"), text.data);
    return is_hash(commit, COMMIT_DIGITS) ? commit : NULL;
}

trv_status set_cached_commit(const repository *repo, const char *commit) {
    const char *path = format_text("%s/refs/main", repo->folder);
    const char *known = cached_commit(repo);
    if (known && strcmp(known, commit) == 0) {
        return TRV_OK;
    }

    TRY(make_parent_folders(path));
    return save_text(path, commit);
}

const char *snapshot_folder(const repository *repo, const char *commit) {
    return format_text("%s/snapshots/%s", repo->folder, commit);
}

text_list list_folder(const char *folder) {
    text_list names = {0};
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, NULL, alphasort);

    for (int i = 0; i < count; i++) {
        if (entries[i]->d_name[0] != '.') {
            text_list_add(&names, format_text("%s", entries[i]->d_name));
        }
        free(entries[i]);
    }
    free(entries);
    return names;
}

static void add_files(const char *folder, const char *prefix, int depth, text_list *files) {
    text_list names = list_folder(folder);
    for (size_t i = 0; i < names.count; i++) {
        const char *path = format_text("%s/%s", folder, names.items[i]);
        const char *name = format_text("%s%s", prefix, names.items[i]);

        // A link whose blob has been deleted counts as missing.
        struct stat facts;
        if (stat(path, &facts) != 0) {
            continue;
        }
        if (!S_ISDIR(facts.st_mode)) {
            text_list_add(files, name);
        } else if (depth < DEEPEST_FOLDER) {
            add_files(path, format_text("%s/", name), depth + 1, files);
        }
    }
}

text_list list_files(const char *folder) {
    text_list files = {0};
    add_files(folder, "", 0, &files);
    return files;
}

static const char *absence_marker(const repository *repo, const char *commit, const char *name) {
    return format_text("%s/.no_exist/%s/%s", repo->folder, commit, name);
}

bool is_marked_absent(const repository *repo, const char *commit, const char *name) {
    return access(absence_marker(repo, commit, name), F_OK) == 0;
}

trv_status mark_absent(const repository *repo, const char *commit, const char *name) {
    if (is_marked_absent(repo, commit, name)) {
        return TRV_OK;
    }

    const char *path = absence_marker(repo, commit, name);
    TRY(make_parent_folders(path));
    return save_text(path, "");
}

static bool is_link_to(const char *path, const char *target) {
    char found[PATH_MAX] = {0};
    return readlink(path, found, sizeof found - 1) > 0 && strcmp(found, target) == 0;
}

trv_status link_blob(const repository *repo, const char *commit, const char *name,
                     const char *hash) {
    const char *path = format_text("%s/%s", snapshot_folder(repo, commit), name);
    const char *target = format_text("../../blobs/%s", hash);
    for (const char *slash = strchr(name, '/'); slash; slash = strchr(slash + 1, '/')) {
        target = format_text("../%s", target);
    }
    TRY(make_parent_folders(path));

    if (symlink(target, path) == 0 || is_link_to(path, target)) {
        return TRV_OK;
    }

    // Something else has the name, such as a copy that was cut off.
    unlink(path);
    if (symlink(target, path) == 0 || errno == EEXIST) {
        return TRV_OK;
    }

    // On a file system without links, the snapshot holds the file itself.
    bool has_no_links = errno == EPERM || errno == ENOTSUP;
    if (has_no_links && rename(format_text("%s/blobs/%s", repo->folder, hash), path) == 0) {
        return TRV_OK;
    }
    return fail_system("cannot create %s", path);
}
