// Semantic search: prints the document that is nearest to a query, and its cosine.
//
//     example_embed MODEL QUERY DOCUMENT...
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <trivet/trivet.h>

static trv_status load(const char *path, trv_encoder **out_encoder) {
    trv_runtime *runtime = NULL;
    trv_session *session = NULL;
    trv_status status = trv_runtime_create(NULL, &runtime);
    status = status ? status : trv_session_open(runtime, "cpu", &session);
    status = status ? status : trv_encoder_load(session, path, NULL, out_encoder);

    // The encoder keeps what it needs alive.
    trv_session_release(session);
    trv_runtime_release(runtime);
    return status;
}

static double dot(const float *a, const float *b, size_t size) {
    double sum = 0;
    for (size_t i = 0; i < size; i++) {
        sum += a[i] * b[i];
    }
    return sum;
}

// The first text is the query.
static void print_nearest(const trv_text *texts, const float *vectors, size_t count, size_t size) {
    size_t nearest = 1;
    double best = -1;
    for (size_t i = 1; i < count; i++) {
        const float *vector = vectors + i * size;
        double cosine = dot(vectors, vector, size) /
                        sqrt(dot(vectors, vectors, size) * dot(vector, vector, size));
        if (cosine > best) {
            nearest = i;
            best = cosine;
        }
    }
    printf("%.3f %s\n", best, texts[nearest].data);
}

static trv_status search(trv_encoder *encoder, char **strings, size_t count) {
    size_t size = trv_encoder_get_info(encoder)->embedding_size;
    trv_text *texts = calloc(count, sizeof *texts);
    float *vectors = calloc(count * size + 1, sizeof *vectors);
    if (!texts || !vectors) {
        exit(1);
    }
    for (size_t i = 0; i < count; i++) {
        texts[i] = (trv_text){strings[i], strlen(strings[i])};
    }

    trv_status status = trv_encoder_embed(encoder, texts, count, NULL, vectors, count * size, NULL);
    if (!status) {
        print_nearest(texts, vectors, count, size);
    }
    free(texts);
    free(vectors);
    return status;
}

int main(int count, char **arguments) {
    if (count < 4) {
        fprintf(stderr, "usage: %s MODEL QUERY DOCUMENT...\n", arguments[0]);
        return 2;
    }

    trv_encoder *encoder = NULL;
    trv_status status = load(arguments[1], &encoder);
    status = status ? status : search(encoder, arguments + 2, (size_t)count - 2);
    trv_encoder_release(encoder);
    if (!status) {
        return 0;
    }

    fprintf(stderr, "%s\n", trv_status_message(status));
    trv_status_release(status);
    return 1;
}
