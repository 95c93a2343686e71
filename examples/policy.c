// Steers a cart with a policy from JAX: f32[2] (position, speed) -> f32[1] (force).
//   open("policy.mlir", "w").write(jax.jit(policy).lower(jnp.zeros(2)).as_text())
#include <stdio.h>

#include <trivet/trivet.h>

int main(int argc, char **argv) {
    trv_runtime *runtime = NULL;
    trv_session *session = NULL;
    trv_module *module = NULL;
    trv_executable *policy = NULL;
    trv_tensor *in = NULL, *out = NULL; // The first run makes `out`, and the others reuse it.
    float state[2] = {1, 0};

    trv_status error = trv_runtime_create(NULL, &runtime);
    error = error ? error : trv_session_open(runtime, "cpu", &session);
    error = error ? error : trv_module_load(runtime, argc > 1 ? argv[1] : NULL, NULL, &module);
    error = error ? error : trv_session_compile(session, module, NULL, &policy);
    trv_type type = TRV_TYPE(TRV_F32, 2);
    error = error ? error : trv_tensor_borrow(runtime, type, state, sizeof state, NULL, NULL, &in);

    for (int step = 0; step < 100 && !error; step++) {
        if (!(error = trv_executable_run(policy, &in, 1, &out, 1, NULL))) {
            state[1] += 0.1F * *(float *)trv_tensor_data(out);
            state[0] += 0.1F * state[1];
            printf("%g %g\n", state[0], state[1]);
        }
    }

    fprintf(stderr, "%s\n", error ? trv_status_message(error) : "done");
    trv_status_release(error);
    trv_tensor_release(in);
    trv_tensor_release(out);
    trv_executable_release(policy);
    trv_module_release(module);
    trv_session_release(session);
    trv_runtime_release(runtime);
    return error ? 1 : 0;
}
