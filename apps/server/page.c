#include "server/page.h"

#include <string.h>

#include <nettle/base64.h>
#include <nettle/sha2.h>

static const unsigned char page[] = {
#include "chat_page.inc"
    0};

// Allows the page's one element of that kind, by the hash of its text.
static void append_source(buffer *to, const char *opening, const char *closing) {
    const char *start = strstr((const char *)page, opening) + strlen(opening);
    struct sha256_ctx hash;
    uint8_t digest[SHA256_DIGEST_SIZE];
    sha256_init(&hash);
    sha256_update(&hash, strstr(start, closing) - start, (const uint8_t *)start);
    sha256_digest(&hash, sizeof digest, digest);

    char text[BASE64_ENCODE_RAW_LENGTH(sizeof digest) + 1] = "";
    base64_encode_raw(text, sizeof digest, digest);
    append_format(to, "'sha256-%s'", text);
}

// With trusted types and no policy for them, the browser refuses to turn any string into markup.
void answer_page(const exchange *current) {
    buffer policy = {0};
    append(&policy, "default-src 'none'; script-src ");
    append_source(&policy, "<script>", "</script>");
    append(&policy, "; style-src ");
    append_source(&policy, "<style>", "</style>");
    append(&policy, "; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
                    "frame-ancestors 'none'; require-trusted-types-for 'script'; "
                    "trusted-types 'none'");
    set_header(current, "Content-Security-Policy", policy.data);
    buffer_free(&policy);

    buffer body = {0};
    append(&body, (const char *)page);
    send_body(current, STATUS_OK, "text/html; charset=utf-8", &body);
}
