// A model's settings, read in one way from a JSON file and from GGUF metadata.
//
// A setting has two spellings, and either may be NULL where a format lacks it. Readers never fail:
// they keep the first error and give a harmless value, so that their caller checks once.
#ifndef TRV_LLM_MODELS_SETTINGS_H
#define TRV_LLM_MODELS_SETTINGS_H

#include "formats/gguf.h"
#include "formats/json.h"

typedef struct trv_settings {
    const trv_json *object;
    const char *scope; // The object's name in messages, or NULL at the top of a file.
    bool is_gguf;
    trv_status *status;
} trv_settings;

// The metadata whose keys start with "SCOPE.", without that start. Long arrays are left out.
TRV_MUST_USE trv_status trv_settings_of_gguf(trv_arena *arena, const trv_gguf *gguf,
                                             const char *scope, const trv_json **out_object);

// The settings inside a JSON object, of which there are none if it is absent.
trv_settings trv_settings_inside(trv_settings settings, const char *json_key);

// Keeps `status` if it is the first error, and releases it otherwise.
void trv_settings_report(trv_settings settings, trv_status status);

// Reports an error that starts with the setting's name.
TRV_FORMAT(5, 6)
void trv_setting_refuse(trv_settings settings, const char *json_key, const char *gguf_key,
                        trv_code code, const char *format, ...);

// NULL if the setting is absent or null.
const trv_json *trv_setting(trv_settings settings, const char *json_key, const char *gguf_key);

// Each gives `fallback` if the setting is absent or null.
bool trv_setting_flag(trv_settings settings, const char *json_key, const char *gguf_key,
                      bool fallback);
trv_string trv_setting_text(trv_settings settings, const char *json_key, const char *gguf_key,
                            const char *fallback);

// A number that is finite and not negative, and an integer from 0 to TRV_LIMIT_MODEL_SIZE.
double trv_setting_number(trv_settings settings, const char *json_key, const char *gguf_key,
                          double fallback);
int64_t trv_setting_count(trv_settings settings, const char *json_key, const char *gguf_key,
                          int64_t fallback);

// The same two, above 0. With a fallback of TRV_REQUIRED, absence is an error.
#define TRV_REQUIRED 0
double trv_setting_scale(trv_settings settings, const char *json_key, const char *gguf_key,
                         double fallback);
int64_t trv_setting_size(trv_settings settings, const char *json_key, const char *gguf_key,
                         int64_t fallback);

// A size that may also be given as an array with one for each layer.
int64_t trv_setting_layer_size(trv_settings settings, const char *json_key, const char *gguf_key,
                               int64_t layer, int64_t fallback);

#endif
