// Opens a tokenizer: finds its files, and maps its tables from the cache or else builds them.
#include "base/arithmetic.h"
#include "base/hash.h"
#include "formats/input.h"
#include "text/tokenizer/handle.h"
#include "text/tokenizer/sources.h"

// How much of the main file's start goes into the cache key.
#define HASHED_BYTES 65536

static bool is_gguf(const trv_file *file) {
    return trv_string_starts_with(file->bytes, "GGUF") ||
           trv_string_ends_with(trv_string_of(file->path), ".gguf");
}

// Leaves `file` as it is if there is no such file.
static trv_status open_in_folder(trv_arena *scratch, const char *folder, const char *name,
                                 trv_file **file) {
    const char *path = trv_path_join(&scratch->allocator, folder, name);
    TRV_TRY(TRV_ALLOCATED(path));
    return trv_path_exists(path) ? trv_input_open(scratch, path, file) : TRV_OK;
}

static trv_status open_lists(trv_arena *scratch, const char *folder, trv_tokenizer_files *files) {
    TRV_TRY(open_in_folder(scratch, folder, "merges.txt", &files->merges));
    TRV_TRY(
        open_in_folder(scratch, folder, files->merges ? "vocab.json" : "vocab.txt", &files->main));
    TRV_REQUIRE(
        files->main, TRV_NOT_FOUND,
        "%s: the folder has no tokenizer.json, nor vocab.txt, nor vocab.json with merges.txt",
        folder);

    files->are_lists = true;
    TRV_TRY(open_in_folder(scratch, folder, "added_tokens.json", &files->added));
    return open_in_folder(scratch, folder, "config.json", &files->model_config);
}

static trv_status open_files(trv_arena *scratch, const char *path, trv_tokenizer_files *files) {
    const char *folder = path;
    if (trv_path_is_folder(path)) {
        TRV_TRY(open_in_folder(scratch, folder, "tokenizer.json", &files->main));
        TRV_TRY(files->main ? TRV_OK : open_lists(scratch, folder, files));
    } else {
        TRV_TRY(trv_input_open(scratch, path, &files->main));

        const char *slash = strrchr(path, '/');
        trv_string parent = slash ? (trv_string){path, slash - path + 1} : trv_string_of(".");
        TRV_TRY(TRV_ALLOCATED(folder = trv_string_copy(&scratch->allocator, parent)));
        if (strcmp(slash ? slash + 1 : path, "tokenizer.json") != 0) {
            return TRV_OK;
        }
    }

    TRV_TRY(open_in_folder(scratch, folder, "tokenizer_config.json", &files->config));
    return open_in_folder(scratch, folder, "special_tokens_map.json", &files->special_map);
}

static trv_cache_key cache_key_of(const trv_tokenizer_files *files) {
    const trv_file *main_file = files->main;
    const int64_t stamp[] = {(int64_t)main_file->bytes.size, main_file->modified};
    uint64_t hash = trv_hash(0, stamp, sizeof stamp);
    hash = trv_hash(hash, main_file->path, strlen(main_file->path));
    hash = trv_hash(hash, main_file->bytes.data, TRV_MIN(main_file->bytes.size, HASHED_BYTES));

    const trv_file *others[] = {files->config, files->special_map, files->merges, files->added,
                                files->model_config};
    for (size_t i = 0; i < TRV_COUNT_OF(others); i++) {
        trv_string bytes = others[i] ? others[i]->bytes : trv_string_of("");
        hash = trv_hash(hash, bytes.data, bytes.size);
    }
    return (trv_cache_key){"tokenizer", TRV_VOCABULARY_LAYOUT, hash};
}

// False on a miss, and for an entry that cannot be used.
static bool load_from_cache(trv_tokenizer *tokenizer, trv_cache_key key) {
    trv_cache_entry entry;
    if (!trv_cache_find_checked(tokenizer->runtime, key, &entry)) {
        return false;
    }

    trv_status status = trv_arena_adopt(&tokenizer->arena, trv_file_release, entry.file);
    bool is_mapped = !status && trv_vocabulary_map(entry.bytes, &tokenizer->vocabulary);
    if (is_mapped) {
        status = trv_pipeline_read(&tokenizer->arena, &tokenizer->vocabulary, &tokenizer->pipeline);
    }

    bool is_loaded = is_mapped && !status;
    trv_status_release(status);
    if (!is_loaded) {
        trv_arena_clear(&tokenizer->arena);
    }
    return is_loaded;
}

static trv_status build(trv_tokenizer *tokenizer, trv_arena *scratch,
                        const trv_tokenizer_files *files) {
    const char *path = files->main->path;
    trv_vocabulary_builder builder = {&tokenizer->vocabulary, &tokenizer->arena.allocator,
                                      &tokenizer->text};
    TRV_TRY(is_gguf(files->main) ? trv_tokenizer_read_gguf(scratch, path, &builder)
                                 : trv_tokenizer_read_json(scratch, files, &builder));

    trv_status status =
        trv_pipeline_read(&tokenizer->arena, &tokenizer->vocabulary, &tokenizer->pipeline);
    if (!status) {
        status = trv_decoding_apply(&tokenizer->pipeline.decoding, &builder);
    }
    return trv_annotate(status, "%s", path);
}

static trv_status load(trv_tokenizer *tokenizer, trv_arena *scratch, const char *path) {
    trv_tokenizer_files files = {0};
    TRV_TRY(open_files(scratch, path, &files));

    trv_cache_key key = cache_key_of(&files);
    if (!load_from_cache(tokenizer, key)) {
        TRV_TRY(build(tokenizer, scratch, &files));
        trv_vocabulary_store(&tokenizer->vocabulary, tokenizer->runtime, key);
    }
    return trv_added_tokens_list(&tokenizer->arena, &tokenizer->vocabulary,
                                 &tokenizer->pipeline.normalizer, &tokenizer->raw_added,
                                 &tokenizer->normalized_added);
}

trv_status trv_tokenizer_load(trv_runtime *runtime, const char *path,
                              trv_tokenizer **out_tokenizer) {
    TRV_REQUIRE_ARGUMENT(out_tokenizer);
    *out_tokenizer = NULL;
    TRV_REQUIRE_ARGUMENT(runtime);
    TRV_REQUIRE_ARGUMENT(path);

    trv_tokenizer *tokenizer = NULL;
    TRV_TRY(TRV_NEW(&runtime->allocator, tokenizer, 1));
    tokenizer->runtime = trv_runtime_retain(runtime);
    tokenizer->text.allocator = &runtime->allocator;
    trv_arena_init(&tokenizer->arena, &runtime->allocator);

    trv_arena scratch;
    trv_arena_init(&scratch, &runtime->allocator);
    trv_status status = load(tokenizer, &scratch, path);
    trv_arena_clear(&scratch);

    if (status) {
        trv_tokenizer_release(tokenizer);
        return status;
    }
    *out_tokenizer = tokenizer;
    return TRV_OK;
}
