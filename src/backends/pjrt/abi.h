// The part of PJRT's C interface that the back end uses, declared here so that the build needs no
// header of XLA's. tests/backends/test_pjrt_abi.py holds it against the real one.
//
// A call takes one struct, which starts with its own size and has room for its results. Structs
// only ever grow at the end, and so does the table of functions.
#ifndef TRV_BACKENDS_PJRT_ABI_H
#define TRV_BACKENDS_PJRT_ABI_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TRV_PJRT_MAJOR_VERSION 0

typedef struct PJRT_Buffer trv_pjrt_buffer;
typedef struct PJRT_Client trv_pjrt_client;
typedef struct PJRT_Device trv_pjrt_device;
typedef struct PJRT_DeviceDescription trv_pjrt_description;
typedef struct PJRT_Error trv_pjrt_error;
typedef struct PJRT_Event trv_pjrt_event;
typedef struct PJRT_LoadedExecutable trv_pjrt_executable;

// Each function's place in the table.
#define TRV_PJRT_FUNCTIONS(X)          \
    X(Error_Destroy, 0)                \
    X(Error_Message, 1)                \
    X(Error_GetCode, 2)                \
    X(Plugin_Initialize, 3)            \
    X(Event_Destroy, 5)                \
    X(Event_Await, 8)                  \
    X(Client_Create, 10)               \
    X(Client_Destroy, 11)              \
    X(Client_PlatformName, 12)         \
    X(Client_AddressableDevices, 16)   \
    X(Client_Compile, 20)              \
    X(Client_BufferFromHostBuffer, 22) \
    X(DeviceDescription_Id, 23)        \
    X(DeviceDescription_Kind, 26)      \
    X(Device_GetDescription, 29)       \
    X(LoadedExecutable_Destroy, 50)    \
    X(LoadedExecutable_Execute, 55)    \
    X(Buffer_Destroy, 58)              \
    X(Buffer_IsDeleted, 68)            \
    X(Buffer_ToHostBuffer, 70)

typedef enum trv_pjrt_slot {
#define X(name, slot) TRV_PJRT_##name = (slot),
    TRV_PJRT_FUNCTIONS(X)
#undef X
    TRV_PJRT_SLOT_COUNT
} trv_pjrt_slot;

// The two functions that read and destroy an error give nothing back.
typedef trv_pjrt_error *trv_pjrt_function(void *arguments);
typedef void trv_pjrt_procedure(void *arguments);

typedef struct trv_pjrt_header {
    size_t struct_size;
    void *extension_start;
} trv_pjrt_header;

#define TRV_PJRT_STRUCT(name, ...)   \
    typedef struct trv_pjrt_##name { \
        trv_pjrt_header header;      \
        __VA_ARGS__                  \
    } trv_pjrt_##name

// An initializer: TRV_PJRT_NEW(Event_Await_Args, .event = event).
#define TRV_PJRT_NEW(name, ...) \
    ((trv_pjrt_##name){.header = {sizeof(trv_pjrt_##name)}, __VA_ARGS__})

enum {
    TRV_PJRT_Error_Code_RESOURCE_EXHAUSTED = 8,
    TRV_PJRT_Error_Code_UNIMPLEMENTED = 12,

    TRV_PJRT_NamedValue_kBool = 4,
    TRV_PJRT_HostBufferSemantics_kImmutableUntilTransferCompletes = 1,
    TRV_PJRT_Buffer_MemoryLayout_Type_Tiled = 0,

    TRV_PJRT_Buffer_Type_PRED = 1,
    TRV_PJRT_Buffer_Type_S8 = 2,
    TRV_PJRT_Buffer_Type_S16 = 3,
    TRV_PJRT_Buffer_Type_S32 = 4,
    TRV_PJRT_Buffer_Type_S64 = 5,
    TRV_PJRT_Buffer_Type_U8 = 6,
    TRV_PJRT_Buffer_Type_U16 = 7,
    TRV_PJRT_Buffer_Type_U32 = 8,
    TRV_PJRT_Buffer_Type_U64 = 9,
    TRV_PJRT_Buffer_Type_F16 = 10,
    TRV_PJRT_Buffer_Type_F32 = 11,
    TRV_PJRT_Buffer_Type_F64 = 12,
    TRV_PJRT_Buffer_Type_BF16 = 13,
};

// clang-format off
TRV_PJRT_STRUCT(Api_Version, int major_version; int minor_version;);
TRV_PJRT_STRUCT(Api,
    trv_pjrt_Api_Version pjrt_api_version;
    void (*functions[TRV_PJRT_SLOT_COUNT])(void););

TRV_PJRT_STRUCT(Error_Destroy_Args, trv_pjrt_error *error;);
TRV_PJRT_STRUCT(Error_Message_Args, trv_pjrt_error *error; const char *message; size_t message_size;);
TRV_PJRT_STRUCT(Error_GetCode_Args, trv_pjrt_error *error; int code;);

TRV_PJRT_STRUCT(Plugin_Initialize_Args, );

TRV_PJRT_STRUCT(Event_Destroy_Args, trv_pjrt_event *event;);
TRV_PJRT_STRUCT(Event_Await_Args, trv_pjrt_event *event;);

TRV_PJRT_STRUCT(NamedValue,
    const char *name;
    size_t name_size;
    int type;
    union { int64_t int64_value; bool bool_value; };
    size_t value_size;);

TRV_PJRT_STRUCT(Client_Create_Args,
    const trv_pjrt_NamedValue *create_options;
    size_t num_options;
    void *kv_get_callback;
    void *kv_get_user_arg;
    void *kv_put_callback;
    void *kv_put_user_arg;
    trv_pjrt_client *client;
    void *kv_try_get_callback;
    void *kv_try_get_user_arg;);
TRV_PJRT_STRUCT(Client_Destroy_Args, trv_pjrt_client *client;);
TRV_PJRT_STRUCT(Client_PlatformName_Args,
    trv_pjrt_client *client;
    const char *platform_name;
    size_t platform_name_size;);
TRV_PJRT_STRUCT(Client_AddressableDevices_Args,
    trv_pjrt_client *client;
    trv_pjrt_device *const *addressable_devices;
    size_t num_addressable_devices;);

TRV_PJRT_STRUCT(Device_GetDescription_Args,
    trv_pjrt_device *device;
    trv_pjrt_description *device_description;);
TRV_PJRT_STRUCT(DeviceDescription_Id_Args, trv_pjrt_description *device_description; int id;);
TRV_PJRT_STRUCT(DeviceDescription_Kind_Args,
    trv_pjrt_description *device_description;
    const char *device_kind;
    size_t device_kind_size;);

TRV_PJRT_STRUCT(Program, char *code; size_t code_size; const char *format; size_t format_size;);
TRV_PJRT_STRUCT(Client_Compile_Args,
    trv_pjrt_client *client;
    const trv_pjrt_Program *program;
    const char *compile_options;
    size_t compile_options_size;
    trv_pjrt_executable *executable;);
TRV_PJRT_STRUCT(LoadedExecutable_Destroy_Args, trv_pjrt_executable *executable;);

TRV_PJRT_STRUCT(ExecuteOptions,
    void *send_callbacks;
    void *recv_callbacks;
    size_t num_send_ops;
    size_t num_recv_ops;
    int launch_id;
    const int64_t *non_donatable_input_indices;
    size_t num_non_donatable_input_indices;
    void *context;
    const char *call_location;
    size_t num_tasks;
    int *task_ids;
    int64_t *incarnation_ids;);
TRV_PJRT_STRUCT(LoadedExecutable_Execute_Args,
    trv_pjrt_executable *executable;
    trv_pjrt_ExecuteOptions *options;
    trv_pjrt_buffer *const *const *argument_lists;
    size_t num_devices;
    size_t num_args;
    trv_pjrt_buffer **const *output_lists;
    trv_pjrt_event **device_complete_events;
    trv_pjrt_device *execute_device;);

TRV_PJRT_STRUCT(Buffer_MemoryLayout_Tiled,
    const int64_t *minor_to_major;
    size_t minor_to_major_size;
    const int64_t *tile_dims;
    const size_t *tile_dim_sizes;
    size_t num_tiles;);
TRV_PJRT_STRUCT(Buffer_MemoryLayout, trv_pjrt_Buffer_MemoryLayout_Tiled tiled; int type;);

TRV_PJRT_STRUCT(Client_BufferFromHostBuffer_Args,
    trv_pjrt_client *client;
    const void *data;
    int type;
    const int64_t *dims;
    size_t num_dims;
    const int64_t *byte_strides;
    size_t num_byte_strides;
    int host_buffer_semantics;
    trv_pjrt_device *device;
    void *memory;
    trv_pjrt_Buffer_MemoryLayout *device_layout;
    trv_pjrt_event *done_with_host_buffer;
    trv_pjrt_buffer *buffer;);
TRV_PJRT_STRUCT(Buffer_Destroy_Args, trv_pjrt_buffer *buffer;);
TRV_PJRT_STRUCT(Buffer_IsDeleted_Args, trv_pjrt_buffer *buffer; bool is_deleted;);
TRV_PJRT_STRUCT(Buffer_ToHostBuffer_Args,
    trv_pjrt_buffer *src;
    trv_pjrt_Buffer_MemoryLayout *host_layout;
    void *dst;
    size_t dst_size;
    trv_pjrt_event *event;);
// clang-format on

#endif
