// The map is stored as
//
//     | bytes of the trie: u32 | the trie's units: u32 each | replacements |
//
// The trie is a double array: the child of unit n for the byte b is unit n ^ offset(n) ^ b, if that
// has b for its label. Where a key ends, the child for 0 holds the place of its replacement.
//
//     a node   | 0 | offset: 21 | it is shifted by 8: 1 | a key ends here: 1 | label: 8 |
//     a leaf   | 1 | place: 31 |
#include "text/tokenizer/character_map.h"

#include "base/utf8.h"

#define IS_LEAF (UINT32_C(1) << 31)
#define IS_SHIFTED (UINT32_C(1) << 9)
#define ENDS_KEY (UINT32_C(1) << 8)

static int base64_value(char digit) {
    if (digit >= 'A' && digit <= 'Z') {
        return digit - 'A';
    }
    if (digit >= 'a' && digit <= 'z') {
        return digit - 'a' + 26;
    }
    if (digit >= '0' && digit <= '9') {
        return digit - '0' + 52;
    }
    return digit == '+' ? 62 : digit == '/' ? 63 : -1;
}

static trv_status decode_base64(trv_string encoded, char *bytes, size_t *out_size) {
    uint32_t bits = 0;
    *out_size = 0;
    for (size_t at = 0; at < encoded.size && encoded.data[at] != '='; at++) {
        int value = base64_value(encoded.data[at]);
        TRV_REQUIRE(value >= 0, TRV_INVALID_DATA, "expected base64, found the byte 0x%02X",
                    (uint8_t)encoded.data[at]);

        bits = bits << 6 | (uint32_t)value;
        if (at % 4 != 0) {
            bytes[(*out_size)++] = (char)(bits >> (6 - 2 * (at % 4)));
        }
    }
    return TRV_OK;
}

trv_status trv_character_map_read(trv_arena *arena, trv_string encoded,
                                  trv_character_map *out_map) {
    uint32_t *words = NULL;
    size_t size = 0;
    TRV_TRY(TRV_NEW(&arena->allocator, words, encoded.size / 16 * 3 + 4));
    TRV_TRY(decode_base64(encoded, (char *)words, &size));

    size_t unit_count = words[0] / sizeof *words;
    size_t trie_end = (1 + unit_count) * sizeof *words;
    TRV_REQUIRE(unit_count > 0 && trie_end <= size, TRV_INVALID_DATA,
                "a map of %zu bytes cannot hold a trie of %u", size, words[0]);

    trv_string replacements = {(const char *)words + trie_end, size - trie_end};
    TRV_REQUIRE(trv_utf8_valid_size(replacements) == replacements.size, TRV_INVALID_DATA,
                "the map's replacements are not UTF-8");
    *out_map = (trv_character_map){words + 1, unit_count, replacements};
    return TRV_OK;
}

// Outside the trie, a leaf with no replacement.
static uint32_t unit_at(const trv_character_map *map, size_t index) {
    return index < map->unit_count ? map->units[index] : UINT32_MAX;
}

static uint32_t offset_of(uint32_t unit) {
    return unit >> 10 << (unit & IS_SHIFTED ? 8 : 0);
}

bool trv_character_map_find(const trv_character_map *map, trv_string text,
                            trv_string *out_replacement) {
    size_t index = offset_of(map->units[0]);
    for (size_t at = 0; at < text.size && text.data[at] != '\0'; at++) {
        index ^= (uint8_t)text.data[at];
        uint32_t unit = unit_at(map, index);
        if ((unit & (IS_LEAF | 0xFF)) != (uint8_t)text.data[at]) {
            return false;
        }

        index ^= offset_of(unit);
        if (unit & ENDS_KEY) {
            size_t place = unit_at(map, index) & ~IS_LEAF;
            if (place >= map->replacements.size || (map->replacements.data[place] & 0xC0) == 0x80) {
                return false;
            }
            *out_replacement = trv_string_of(map->replacements.data + place);
            return true;
        }
    }
    return false;
}
