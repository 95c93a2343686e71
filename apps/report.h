// Errors, notes and the short strings that go into them. All of it goes to stderr.
#ifndef TRIVET_APPS_REPORT_H
#define TRIVET_APPS_REPORT_H

#include <trivet/status.h>

#define PRINTF_LIKE __attribute__((format(printf, 1, 2)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

// Returns from the calling function if `call` fails.
#define TRY(call)                   \
    do {                            \
        trv_status tried_ = (call); \
        if (tried_) {               \
            return tried_;          \
        }                           \
    } while (0)

enum {
    EXIT_USAGE = 2
};

// A message starts in lower case and has no final stop. The second adds what errno says.
TRV_MUST_USE PRINTF_LIKE trv_status fail(const char *format, ...);
TRV_MUST_USE PRINTF_LIKE trv_status fail_system(const char *format, ...);

// Consumes `status` and puts "CONTEXT: " before its message. TRV_OK stays as it is.
TRV_MUST_USE trv_status annotate(trv_status status, const char *context);

// Prints and releases an error. False for TRV_OK.
bool report_error(trv_status status);

// Prints the message and exits with EXIT_USAGE.
_Noreturn PRINTF_LIKE void usage_error(const char *format, ...);

// Prints a line, unless notes are silenced. Errors are notes too.
PRINTF_LIKE void note(const char *format, ...);
void silence_notes(bool are_silent);

// Zeroed memory, a change of its size, and what another library has allocated. The command exits if
// there is none.
void *allocate(size_t count, size_t size);
void *reallocate(void *memory, size_t count, size_t size);
void *checked(void *memory);

// The same for memory that one request needs. If there is none, these give NULL, leave `memory` as
// it is and report a shortage.
void *try_allocate(size_t count, size_t size);
void *try_reallocate(void *memory, size_t count, size_t size);

// A shortage sets the flag that its thread last named. With NULL, as at first, the command exits.
void report_shortage(void);
void flag_shortages(bool *flag);

// Hands memory over to be freed when the command ends, and gives it back.
void *keep(void *memory);
void free_kept(void);

// These strings are kept in that way. A size reads as in "1.5 GB".
PRINTF_LIKE char *format_text(const char *format, ...);
char *format_size(uint64_t bytes);

// Seconds since a fixed moment in the past.
double seconds_now(void);

#endif
