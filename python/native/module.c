// The module itself, with runtimes and sessions.
#include "binding.h"

DEFINE_KIND(runtime, trv_runtime_release)
DEFINE_KIND(session, trv_session_release)

FUNCTION(runtime_create) {
    trv_runtime_options options;
    trv_runtime_options_init(&options);
    if (!PyArg_ParseTuple(arguments, "O&y", as_size, &options.thread_count,
                          &options.cache_folder)) {
        return NULL;
    }

    trv_runtime *runtime = NULL;
    options.cache_folder = options.cache_folder[0] ? options.cache_folder : NULL;
    trv_status status = trv_runtime_create(&options, &runtime);
    return wrap(status, &runtime_kind, runtime);
}

FUNCTION(runtime_describe) {
    trv_runtime *runtime = NULL;
    if (!PyArg_ParseTuple(arguments, "O&", as_runtime, &runtime)) {
        return NULL;
    }
    return Py_BuildValue("ns", (Py_ssize_t)trv_runtime_thread_count(runtime),
                         trv_runtime_isa(runtime));
}

FUNCTION(session_open) {
    trv_runtime *runtime = NULL;
    const char *device = NULL;
    if (!PyArg_ParseTuple(arguments, "O&s", as_runtime, &runtime, &device)) {
        return NULL;
    }

    trv_session *session = NULL;
    trv_status status = TRV_OK;
    WITHOUT_GIL(status = trv_session_open(runtime, device, &session));
    return wrap(status, &session_kind, session);
}

static PyMethodDef runtime_functions[] = {
    ROW(runtime_create),
    ROW(runtime_describe),
    ROW(session_open),
    {0},
};

static PyMethodDef *const tables[] = {
    runtime_functions, tensor_functions,         dlpack_functions,    sparse_functions,
    graph_functions,   builder_functions,        op_functions,
#ifndef TRV_WITHOUT_TEXT
    encoder_functions, language_model_functions, tokenizer_functions,
#endif
};

static bool fill(PyObject *module) {
    for (size_t i = 0; i < sizeof tables / sizeof tables[0]; i++) {
        if (PyModule_AddFunctions(module, tables[i]) != 0) {
            return false;
        }
    }
    return PyModule_AddObjectRef(module, "Handle", create_handle_type()) == 0 &&
           PyModule_AddStringConstant(module, "VERSION", trv_version()) == 0;
}

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void) {
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "trivet._native",
                                     .m_size = -1};
    PyObject *module = PyModule_Create(&definition);
    if (module && !fill(module)) {
        Py_CLEAR(module);
    }
    return module;
}
