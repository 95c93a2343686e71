// Runs a tokenizer's decoder on each token, once, so that decoding a text only joins bytes.
#include "base/cursor.h"
#include "base/utf8.h"
#include "text/tokenizer/pipeline.h"

typedef struct speller {
    const trv_decoding *decoding;
    trv_searcher searcher;
    trv_writer rewritten[2];
    trv_writer bytes;
} speller;

// The byte of a name such as "<0x0A>", or -1.
static int fallback_byte(trv_string name) {
    if (name.size != 6 || !trv_string_starts_with(name, "<0x") || name.data[5] != '>') {
        return -1;
    }
    int high = trv_hex_value(name.data[3]);
    int low = trv_hex_value(name.data[4]);
    return high < 0 || low < 0 ? -1 : high * 16 + low;
}

// False if the name has a character outside the byte-level alphabet.
static bool write_spelled_bytes(trv_writer *bytes, trv_string name) {
    for (size_t at = 0, size = 0; at < name.size; at += size) {
        trv_string rest = {name.data + at, name.size - at};
        int byte = trv_character_to_byte(trv_utf8_decode(rest, &size));
        if (byte < 0) {
            return false;
        }
        trv_write_byte(bytes, byte);
    }
    return true;
}

static trv_status spell(speller *spelling, trv_vocabulary_builder *builder, int32_t token) {
    const trv_decoding *decoding = spelling->decoding;
    uint32_t flags = trv_vocabulary_flags(builder->vocabulary, token);
    if (flags == 0) {
        return TRV_OK;
    }

    trv_string name = trv_vocabulary_name(builder->vocabulary, token);
    size_t room = trv_room_to_grow(name);
    trv_text_piece piece = {name, &room};
    TRV_TRY(trv_steps_rewrite(&decoding->steps, &spelling->searcher, &piece, spelling->rewritten));

    // An added token is plain text, and not spelled in the byte-level alphabet.
    trv_writer *bytes = &spelling->bytes;
    trv_writer_truncate(bytes, 0);
    bool is_spelled = decoding->is_byte_level && (flags & TRV_TOKEN_IN_MODEL);
    if (decoding->has_byte_fallback && fallback_byte(piece.text) >= 0) {
        trv_write_byte(bytes, fallback_byte(piece.text));
    } else if (!is_spelled || !write_spelled_bytes(bytes, piece.text)) {
        trv_writer_truncate(bytes, 0);
        trv_write_string(bytes, piece.text);
    }

    TRV_TRY(trv_writer_status(bytes));
    return trv_vocabulary_put_bytes(builder, token, trv_writer_string(bytes));
}

trv_status trv_decoding_apply(const trv_decoding *decoding, trv_vocabulary_builder *builder) {
    const trv_allocator *allocator = builder->text->allocator;
    speller spelling = {decoding, {allocator}, {{allocator}, {allocator}}, {allocator}};

    trv_status status = TRV_OK;
    for (uint32_t token = 0; token < builder->vocabulary->header.token_count && !status; token++) {
        status = spell(&spelling, builder, (int32_t)token);
    }

    trv_searcher_free(&spelling.searcher);
    trv_writer_free(&spelling.rewritten[0]);
    trv_writer_free(&spelling.rewritten[1]);
    trv_writer_free(&spelling.bytes);
    return status;
}
