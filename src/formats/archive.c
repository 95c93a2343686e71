#include "formats/archive.h"

#include "base/hash.h"

void trv_archive_init(trv_archive *archive, trv_arena *arena) {
    *archive = (trv_archive){arena, .places = {&arena->allocator}};
}

void trv_archive_note_header(trv_archive *archive, const trv_file *file, size_t header_size) {
    uint64_t facts[] = {file->bytes.size, file->modified};
    uint64_t hash = trv_hash(archive->fingerprint, facts, sizeof facts);
    archive->fingerprint = trv_hash(hash, file->bytes.data, header_size);
}

trv_status trv_archive_add(trv_archive *archive, trv_archive_entry entry) {
    TRV_REQUIRE(trv_type_is_static(&entry.type), TRV_INVALID_DATA, "a dimension is negative");
    TRV_TRY(trv_type_check(&entry.type));
    TRV_REQUIRE(!trv_archive_find(archive, entry.name), TRV_INVALID_DATA, "it is listed twice");

    size_t size = trv_type_bytes(&entry.type);
    size_t file_size = entry.file->bytes.size;
    TRV_REQUIRE(entry.offset <= file_size && size <= file_size - entry.offset, TRV_INVALID_DATA,
                "the file is cut off: expected %zu bytes at offset %llu, and the file has %zu",
                size, (unsigned long long)entry.offset, file_size);

    TRV_TRY(TRV_ARRAY_PUSH(&archive->arena->allocator, &archive->entries, entry));
    return trv_map_put(&archive->places, entry.name, archive->entries.count - 1);
}

const trv_archive_entry *trv_archive_find(const trv_archive *archive, trv_string name) {
    uintptr_t place = 0;
    return trv_map_get(&archive->places, name, &place) ? &archive->entries.items[place] : NULL;
}
