// Reads text as editors on any system save it.
#include "input.h"

#include <iconv.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ranks.h"
#include "report.h"

static const char *prompt_text;
static const char *prompt_file;

const option prompt_options[] = {
    {'p', "prompt", "TEXT", "The text (default: standard input)", .text = &prompt_text},
    {'f', "file", "FILE", "Read the text from a file", .text = &prompt_file},
    {0},
};

// The buffer has room for a NUL.
static buffer read_stream(FILE *stream) {
    buffer all = {0};
    for (size_t capacity = 1 << 16;; capacity *= 2) {
        all.data = reallocate(all.data, capacity, 1);
        all.size += fread(all.data + all.size, 1, capacity - all.size, stream);
        if (all.size < capacity) {
            keep(all.data);
            return all;
        }
    }
}

static bool starts_with(buffer text, const char *mark) {
    return text.size >= strlen(mark) && memcmp(text.data, mark, strlen(mark)) == 0;
}

static bool convert_utf16(buffer *text) {
    iconv_t converter = iconv_open("UTF-8", "UTF-16");
    if ((intptr_t)converter == -1) {
        return false;
    }

    size_t room = 2 * text->size;
    char *start = keep(allocate(room + 1, 1));
    char *end = start;
    bool converted = iconv(converter, &text->data, &text->size, &end, &room) != (size_t)-1;
    iconv_close(converter);
    *text = (buffer){start, end - start};
    return converted;
}

static void unify_line_ends(buffer *text) {
    size_t kept = 0;
    for (size_t i = 0; i < text->size; i++) {
        if (text->data[i] != '\r' || i + 1 == text->size || text->data[i + 1] != '\n') {
            text->data[kept++] = text->data[i] == '\r' ? '\n' : text->data[i];
        }
    }
    text->size = kept;
}

trv_status read_text(const char *path, line_ends ends, input_text *out_text) {
    bool is_stdin = strcmp(path, "-") == 0;
    const char *name = is_stdin ? "standard input" : path;
    FILE *stream = is_stdin ? stdin : fopen(path, "rb");
    if (!stream) {
        return fail_system("cannot open %s", name);
    }

    buffer text = read_stream(stream);
    trv_status status = ferror(stream) ? fail_system("cannot read %s", name) : TRV_OK;
    if (!is_stdin) {
        fclose(stream);
    }
    TRY(status);

    if (starts_with(text, "\xEF\xBB\xBF")) {
        text = (buffer){text.data + 3, text.size - 3};
    } else if ((starts_with(text, "\xFF\xFE") || starts_with(text, "\xFE\xFF")) &&
               !convert_utf16(&text)) {
        return fail("%s starts as UTF-16 but is not valid UTF-16", name);
    }
    if (ends != KEEP_LINE_ENDS) {
        unify_line_ends(&text);
    }
    text.size -= ends == AS_IF_TYPED && text.size > 0 && text.data[text.size - 1] == '\n';

    text.data[text.size] = '\0';
    *out_text = (input_text){text.data, text.size};
    return TRV_OK;
}

trv_status read_json(const char *path, json_value *out_root) {
    input_text text = {0};
    TRY(read_text(path, KEEP_LINE_ENDS, &text));
    return annotate(json_parse(text.data, text.size, out_root), path);
}

trv_status read_shared_text(const char *path, line_ends ends, input_text *out_text) {
    *out_text = (input_text){0};
    trv_status status = is_first_rank() ? read_text(path, ends, out_text) : TRV_OK;
    return share_text(status, &out_text->data, &out_text->size);
}

trv_status read_shared_json(const char *path, json_value *out_root) {
    input_text text = {0};
    TRY(read_shared_text(path, KEEP_LINE_ENDS, &text));
    return annotate(json_parse(text.data, text.size, out_root), path);
}

bool prompt_is_given(void) {
    return prompt_text || prompt_file;
}

trv_status read_prompt(line_ends ends, input_text *out_text) {
    if (prompt_text && prompt_file) {
        usage_error("give -p or -f, not both");
    }
    if (prompt_text) {
        *out_text = (input_text){prompt_text, strlen(prompt_text)};
        return TRV_OK;
    }

    if (!prompt_file && isatty(STDIN_FILENO)) {
        note("Type the text, then Ctrl-D on a line of its own.");
    }
    return read_shared_text(prompt_file ? prompt_file : "-", ends, out_text);
}

const char *environment(const char *name) {
    const char *value = getenv(name);
    return value && value[0] ? value : NULL;
}

const char *user_cache_folder(void) {
    if (environment("XDG_CACHE_HOME")) {
        return environment("XDG_CACHE_HOME");
    }
    if (environment("HOME")) {
        return format_text("%s/.cache", environment("HOME"));
    }

    const struct passwd *user = getpwuid(getuid());
    return user ? format_text("%s/.cache", user->pw_dir) : NULL;
}
