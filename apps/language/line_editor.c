// Line input through libedit.
#include "language/line_editor.h"

#include <errno.h>
#include <histedit.h>
#include <locale.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>

#include "input.h"
#include "report.h"

// Once asked to, a terminal puts pasted text between two marks, so that its line ends can be told
// from the Enter key.
#define MARK_PASTES "\033[?2004h"
#define STOP_MARKING_PASTES "\033[?2004l"
#define PASTE_START "\033[200~"
#define PASTE_END L"\033[201~"

enum {
    HISTORY_SIZE = 500
};

struct line_editor {
    EditLine *terminal; // NULL when the input is not a terminal.
    History *history;
    FILE *marking_screen; // NULL unless it was asked to mark pastes.
    bool continuing;

    char *line;
    size_t capacity;
};

static char *prompt(EditLine *terminal) {
    line_editor *editor = NULL;
    el_get(terminal, EL_CLIENTDATA, &editor);
    return editor->continuing ? ". " : "> ";
}

// It is enough that the signal interrupts the read.
static void ignore_signal(int signal_number) {
    (void)signal_number;
}

// libedit drops the characters that the locale lacks, and containers often have only "C".
static void use_utf8(void) {
    setlocale(LC_CTYPE, "");
    if (MB_CUR_MAX == 1) {
        setlocale(LC_CTYPE, "C.UTF-8");
    }
}

// Makes CR, LF and a pair of them each one LF. The terminal's driver may have swapped the two.
static void unify_line_ends(wchar_t *text) {
    wchar_t *kept = text;
    for (; *text; text++) {
        bool is_line_end = *text == L'\r' || *text == L'\n';
        bool is_pair = is_line_end && text[1] == (*text == L'\r' ? L'\n' : L'\r');
        *kept++ = is_line_end ? L'\n' : *text;
        text += is_pair;
    }
    *kept = L'\0';
}

// Inserts everything up to the closing mark, with no key taking effect.
static unsigned char insert_paste(EditLine *terminal, int key) {
    (void)key;
    const size_t mark_size = wcslen(PASTE_END);
    wchar_t *text = allocate(1, sizeof *text);
    size_t size = 0;
    while (el_wgetc(terminal, &text[size]) == 1) {
        size += text[size] != L'\0';
        text = reallocate(text, size + 1, sizeof *text);
        if (size >= mark_size && wmemcmp(text + size - mark_size, PASTE_END, mark_size) == 0) {
            size -= mark_size;
            break;
        }
    }

    text[size] = L'\0';
    unify_line_ends(text);
    el_winsertstr(terminal, text);
    free(text);
    return CC_REFRESH;
}

static void accept_pastes(line_editor *editor, FILE *screen) {
    el_set(editor->terminal, EL_ADDFN, "insert-paste", "Insert pasted text", insert_paste);
    el_set(editor->terminal, EL_BIND, PASTE_START, "insert-paste", NULL);

    const char *kind = environment("TERM");
    if (isatty(fileno(screen)) && kind && strcmp(kind, "dumb") != 0) {
        editor->marking_screen = screen;
        fputs(MARK_PASTES, screen);
        fflush(screen);
    }
}

line_editor *line_editor_open(void) {
    line_editor *editor = allocate(1, sizeof *editor);
    if (!isatty(STDIN_FILENO)) {
        return editor;
    }

    use_utf8();
    sigaction(SIGINT, &(struct sigaction){.sa_handler = ignore_signal}, NULL);
    FILE *screen = isatty(STDOUT_FILENO) ? stdout : stderr;
    editor->terminal = el_init("trivet", stdin, screen, stderr);
    editor->history = history_init();
    if (!editor->terminal || !editor->history) {
        return editor;
    }

    history(editor->history, &(HistEvent){0}, H_SETSIZE, HISTORY_SIZE);
    el_set(editor->terminal, EL_CLIENTDATA, editor);
    el_set(editor->terminal, EL_EDITOR, "emacs");
    el_set(editor->terminal, EL_SIGNAL, 1);
    el_set(editor->terminal, EL_PROMPT, prompt);
    el_set(editor->terminal, EL_HIST, history, editor->history);
    el_set(editor->terminal, EL_BIND, "^W", "ed-delete-prev-word", NULL);
    el_source(editor->terminal, NULL);
    accept_pastes(editor, screen);
    return editor;
}

void line_editor_close(line_editor *editor) {
    if (editor->marking_screen) {
        fputs(STOP_MARKING_PASTES, editor->marking_screen);
    }
    if (editor->terminal) {
        el_end(editor->terminal);
    }
    if (editor->history) {
        history_end(editor->history);
    }
    free(editor->line);
    free(editor);
}

bool line_editor_is_interactive(const line_editor *editor) {
    return editor->terminal != NULL;
}

// With its line end, or NULL.
static const char *read_line(line_editor *editor, bool *out_interrupted) {
    if (!editor->terminal) {
        return getline(&editor->line, &editor->capacity, stdin) < 0 ? NULL : editor->line;
    }

    // libedit would show the prompt first, and a Ctrl-D typed before the switch would be lost.
    el_set(editor->terminal, EL_PREP_TERM, 1);

    int count = 0;
    const char *line = el_gets(editor->terminal, &count);
    *out_interrupted = count < 0 && errno == EINTR;
    if (!line) {
        fputc('\n', stderr);
    }
    return line;
}

static char *without_line_end(const char *line) {
    static const char byte_order_mark[] = "\xEF\xBB\xBF";
    line += strncmp(line, byte_order_mark, 3) == 0 ? 3 : 0;

    size_t length = strlen(line);
    while (length > 0 && (line[length - 1] == '\n' || line[length - 1] == '\r')) {
        length--;
    }
    return format_text("%.*s", (int)length, line);
}

const char *line_editor_read(line_editor *editor) {
    const char *entry = NULL;
    editor->continuing = false;

    do {
        bool interrupted = false;
        const char *raw = read_line(editor, &interrupted);
        if (!raw) {
            return interrupted ? "" : entry;
        }

        char *line = without_line_end(raw);
        char *last = line + strlen(line) - (line[0] != '\0');
        editor->continuing = *last == '\\';
        if (editor->continuing) {
            *last = '\0';
        }
        entry = entry ? format_text("%s\n%s", entry, line) : line;
    } while (editor->continuing);

    if (editor->terminal && editor->history && entry[0]) {
        history(editor->history, &(HistEvent){0}, H_ENTER, entry);
    }
    return entry;
}
