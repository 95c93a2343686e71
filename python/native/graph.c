// Functions: loading, changing, saving, compiling and running them.
#include "binding.h"

DEFINE_KIND(function, trv_function_release)
DEFINE_KIND(executable, trv_executable_release)

static trv_status load(trv_runtime *runtime, const char *path, const char *name,
                       trv_function **out_function) {
    trv_module *module = NULL;
    trv_status status = trv_module_load(runtime, path, NULL, &module);
    *out_function = status ? NULL : trv_function_retain(trv_module_find(module, name));
    trv_module_release(module);
    return status;
}

// Gives None if the module has no such function.
FUNCTION(function_load) {
    trv_runtime *runtime = NULL;
    const char *path = NULL;
    const char *name = NULL;
    if (!PyArg_ParseTuple(arguments, "O&yz", as_runtime, &runtime, &path, &name)) {
        return NULL;
    }

    trv_function *function = NULL;
    trv_status status = TRV_OK;
    WITHOUT_GIL(status = load(runtime, path, name, &function));
    return status || function ? wrap(status, &function_kind, function) : Py_NewRef(Py_None);
}

static PyObject *describe_port(const void *item) {
    const trv_port *port = item;
    PyObject *name = PyUnicode_DecodeUTF8(port->name, (Py_ssize_t)strlen(port->name), "replace");
    return Py_BuildValue("NN", name, name ? describe_type(&port->type) : NULL);
}

FUNCTION(function_ports) {
    trv_function *function = NULL;
    int wants_outputs = false;
    if (!PyArg_ParseTuple(arguments, "O&p", as_function, &function, &wants_outputs)) {
        return NULL;
    }

    size_t count = 0;
    const trv_port *ports = wants_outputs ? trv_function_outputs(function, &count)
                                          : trv_function_inputs(function, &count);
    return list_items(ports, count, sizeof *ports, describe_port);
}

FUNCTION(function_bind) {
    trv_function *function = NULL;
    PyObject *tuple = NULL;
    if (!PyArg_ParseTuple(arguments, "O&O", as_function, &function, &tuple)) {
        return NULL;
    }

    size_t count = 0;
    trv_tensor **constants = convert_items(tuple, as_tensor_or_none, sizeof *constants, &count);
    if (!constants) {
        return NULL;
    }

    trv_function *bound = NULL;
    trv_status status = TRV_OK;
    WITHOUT_GIL(status = trv_function_bind(function, constants, count, &bound));
    PyMem_Free(constants);
    return wrap(status, &function_kind, bound);
}

static int as_truth(PyObject *object, void *out_truth) {
    int truth = PyObject_IsTrue(object);
    *(bool *)out_truth = truth > 0;
    return truth >= 0;
}

FUNCTION(function_with_sparse_inputs) {
    trv_function *function = NULL;
    PyObject *tuple = NULL;
    if (!PyArg_ParseTuple(arguments, "O&O", as_function, &function, &tuple)) {
        return NULL;
    }

    size_t count = 0;
    bool *is_sparse = convert_items(tuple, as_truth, sizeof *is_sparse, &count);
    if (!is_sparse) {
        return NULL;
    }

    trv_function *changed = NULL;
    trv_status status = TRV_OK;
    WITHOUT_GIL(status = trv_function_with_sparse_inputs(function, is_sparse, count, &changed));
    PyMem_Free(is_sparse);
    return wrap(status, &function_kind, changed);
}

FUNCTION(function_save) {
    trv_function *function = NULL;
    const char *format = NULL;
    const char *path = NULL;
    if (!PyArg_ParseTuple(arguments, "O&sy", as_function, &function, &format, &path)) {
        return NULL;
    }

    trv_module *module = NULL;
    trv_status status = trv_module_from_function(function, &module);
    if (!status) {
        WITHOUT_GIL(status = trv_module_save(module, format, path, NULL));
    }
    trv_module_release(module);
    return status ? raise_status(status) : Py_NewRef(Py_None);
}

FUNCTION(function_compile) {
    trv_session *session = NULL;
    trv_function *function = NULL;
    if (!PyArg_ParseTuple(arguments, "O&O&", as_session, &session, as_function, &function)) {
        return NULL;
    }

    trv_module *module = NULL;
    trv_executable *executable = NULL;
    trv_status status = trv_module_from_function(function, &module);
    if (!status) {
        WITHOUT_GIL(status = trv_session_compile(session, module, NULL, &executable));
    }
    trv_module_release(module);
    return wrap(status, &executable_kind, executable);
}

static trv_status run(trv_executable *executable, trv_tensor *const *inputs, size_t input_count,
                      trv_tensor **outputs, size_t output_count) {
    signal_watch watch;
    trv_run_options options;
    trv_run_options_init(&options);
    options.poll = watch_poll;
    options.user = &watch;

    watch_begin(&watch);
    trv_status status =
        trv_executable_run(executable, inputs, input_count, outputs, output_count, &options);
    for (size_t i = 0; i < output_count && !status; i++) {
        trv_tensor *made = outputs[i];
        status = trv_tensor_to_host(made, &outputs[i]);
        trv_tensor_release(made);
    }
    watch_end(&watch);
    return status;
}

static PyObject *share_tensor(const void *item) {
    return wrap(TRV_OK, &tensor_kind, trv_tensor_retain(*(trv_tensor *const *)item));
}

FUNCTION(executable_run) {
    trv_executable *executable = NULL;
    PyObject *tuple = NULL;
    size_t output_count = 0;
    if (!PyArg_ParseTuple(arguments, "O&OO&", as_executable, &executable, &tuple, as_size,
                          &output_count)) {
        return NULL;
    }

    size_t input_count = 0;
    trv_tensor **inputs = convert_items(tuple, as_tensor, sizeof *inputs, &input_count);
    trv_tensor **outputs = inputs ? PyMem_Calloc(output_count, sizeof *outputs) : NULL;
    if (!outputs) {
        PyMem_Free(inputs);
        return PyErr_Occurred() ? NULL : PyErr_NoMemory();
    }

    trv_status status = run(executable, inputs, input_count, outputs, output_count);
    PyObject *results = status ? raise_status(status)
                               : list_items(outputs, output_count, sizeof *outputs, share_tensor);
    for (size_t i = 0; i < output_count; i++) {
        trv_tensor_release(outputs[i]);
    }
    PyMem_Free(outputs);
    PyMem_Free(inputs);
    return results;
}

PyMethodDef graph_functions[] = {
    ROW(function_load),  ROW(function_ports),
    ROW(function_bind),  ROW(function_with_sparse_inputs),
    ROW(function_save),  ROW(function_compile),
    ROW(executable_run), {0},
};
