// What the writer and the reader of module JSON agree on. docs/module-json.md describes the format.
#ifndef TRV_IR_JSON_FORM_H
#define TRV_IR_JSON_FORM_H

#define TRV_MODULE_JSON_FORMAT "trivet.module"
#define TRV_MODULE_JSON_VERSION 1

// The key, in the JSON and in the metadata of its weights file, of the hash that pairs the two.
#define TRV_MODULE_JSON_PAIRING "weights_hash"

#endif
