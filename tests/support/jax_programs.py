"""Programs for JAX to lower, and running their text through `trivet run`.

PROGRAMS maps a name to a function that gives (function, arguments). The device comes from
$TRIVET_TEST_DEVICE, so that every back end can run the same comparisons.
"""

import functools
import os

import numpy as np
from harness import oracle, trivet

os.environ.setdefault("JAX_PLATFORMS", "cpu")
jax = oracle("jax")
jax.config.update("jax_enable_x64", True)
jax.config.update("jax_disable_most_optimizations", True)  # Compiling is most of the tests' time.
jnp = jax.numpy
lax = jax.lax
special = oracle("jax.scipy.special")
linalg = oracle("jax.scipy.linalg")

DEVICE = os.environ.get("TRIVET_TEST_DEVICE", "cpu")
PROGRAMS = {}


def program(make):
    PROGRAMS[make.__name__] = make
    return make


def with_gradient(make):
    """Also registers the gradient of a weighted sum of the output by the first argument."""

    def gradient():
        function, arguments = make()
        weights = normal(*jax.eval_shape(function, *arguments).shape)
        return jax.grad(lambda *inputs: (function(*inputs) * weights).sum()), arguments

    PROGRAMS[f"{make.__name__}_gradient"] = gradient
    return program(make)


def normal(*shape, dtype=np.float32, scale=1.0, seed=0):
    return np.asarray(np.random.default_rng([seed, *shape]).standard_normal(shape) * scale, dtype)


def integers(low, high, *shape, dtype=np.int32, seed=0):
    return np.random.default_rng([seed, *shape]).integers(low, high, shape).astype(dtype)


def lower(function, arguments, **options):
    return jax.jit(function, keep_unused=True).lower(*arguments).as_text(**options)


def save_inputs(folder, arguments):
    """Gives the options of `trivet run` that pass these arguments."""
    options = []
    for index, leaf in enumerate(jax.tree.leaves(arguments)):
        np.save(folder / f"input{index}.npy", np.asarray(leaf))
        options += ["-i", folder / f"input{index}.npy"]
    return options


def run_command(folder, text, arguments):
    (folder / "program.mlir").write_text(text)
    inputs = save_inputs(folder, arguments)
    return ["run", folder / "program.mlir", *inputs, "-o", folder / "out", "--device", DEVICE]


def failure_of(folder, text, arguments, *options):
    """Runs StableHLO that must fail, and gives the message."""
    return trivet(*run_command(folder, text, arguments), *options, status=1).stderr


def run_text(folder, text, arguments, *options):
    """Runs StableHLO, and gives its outputs."""
    listing = trivet(*run_command(folder, text, arguments), *options).stdout
    outputs = [np.load(line.split("  ")[0]) for line in listing.splitlines()]
    return [x.view(jnp.bfloat16) if x.dtype.kind == "V" else x for x in outputs]


def assert_matches(outputs, expected):
    """Integers are equal. Floats agree to within rounding, relative to their array's magnitude."""
    tolerances = {"float64": 1e-12, "float32": 1e-5, "float16": 2e-3, "bfloat16": 2e-2}
    for index, (found, leaf) in enumerate(zip(outputs, jax.tree.leaves(expected), strict=True)):
        wanted = np.asarray(leaf)
        where = f"output {index}"
        assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape), where
        tolerance = tolerances.get(wanted.dtype.name)
        if tolerance is None:
            np.testing.assert_array_equal(found, wanted, where)
        else:
            found, wanted = found.astype(np.float64), wanted.astype(np.float64)
            finite = np.abs(wanted[np.isfinite(wanted)])
            typical = np.quantile(finite, 0.9) if finite.size else 0
            np.testing.assert_allclose(found, wanted, tolerance, tolerance * typical, True, where)


# ---- Models ----


@with_gradient
def mlp():
    def apply(layers, x):
        for weight, bias in layers[:-1]:
            x = jax.nn.relu(x @ weight + bias)
        return jax.nn.log_softmax(x @ layers[-1][0] + layers[-1][1])

    layers = [(normal(m, n, scale=m**-0.5), normal(n)) for m, n in [(20, 64), (64, 33), (33, 10)]]
    return apply, (layers, normal(7, 20))


@with_gradient
def cnn():
    convolve = functools.partial(
        lax.conv_general_dilated, dimension_numbers=("NHWC", "HWIO", "NHWC")
    )

    def apply(kernels, x):
        x = jnp.tanh(convolve(x, kernels[0], (1, 1), "SAME"))
        x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")
        x = jax.nn.silu(convolve(x, kernels[1], (2, 1), "VALID", feature_group_count=2))
        x = lax.reduce_window(x, 0.0, lax.add, (1, 2, 2, 1), (1, 1, 1, 1), "VALID") / 4
        return x.mean((1, 2)) @ kernels[2]

    kernels = [normal(3, 3, 3, 8, scale=0.2), normal(3, 2, 4, 6, scale=0.2), normal(6, 5)]
    return apply, (kernels, normal(2, 15, 12, 3))


def layer_norm(x, scale, bias):
    centred = x - x.mean(-1, keepdims=True)
    return centred * lax.rsqrt((centred**2).mean(-1, keepdims=True) + 1e-5) * scale + bias


@with_gradient
def transformer():
    def apply(parameters, tokens):
        x = parameters["embedding"][tokens]
        causal = jnp.tril(jnp.ones((tokens.shape[1],) * 2, bool))
        for layer in parameters["layers"]:
            mixed = layer_norm(x, *layer["norm"]) @ layer["qkv"]
            q, k, v = (part.reshape(*tokens.shape, 4, 8) for part in jnp.split(mixed, 3, -1))
            scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) * 8**-0.5
            weights = jax.nn.softmax(jnp.where(causal, scores, -jnp.inf))
            x = x + jnp.einsum("bhqk,bkhd->bqhd", weights, v).reshape(x.shape)
            x = x + jax.nn.gelu(layer_norm(x, *layer["norm"]) @ layer["up"]) @ layer["down"]
        return x @ parameters["embedding"].T

    def layer(seed):
        shapes = {"qkv": (32, 96), "up": (32, 48), "down": (48, 32)}
        weights = {name: normal(*shape, scale=0.15, seed=seed) for name, shape in shapes.items()}
        return {**weights, "norm": (1 + normal(32, scale=0.1), normal(32, scale=0.1, seed=1))}

    parameters = {"embedding": normal(50, 32), "layers": [layer(0), layer(1)]}
    return apply, (parameters, integers(0, 50, 2, 9))


@with_gradient
def scan():
    def apply(weights, xs):
        def step(state, x):
            state = jnp.tanh(state @ weights[0] + x @ weights[1])
            return state, state * 2

        return lax.scan(step, jnp.zeros((3, 16), np.float32), xs)[1]

    return apply, ([normal(16, 16, scale=0.2), normal(5, 16, scale=0.4)], normal(11, 3, 5))


# ---- Control ----


@program
def branches():
    def apply(indices, x):
        choices = [jnp.sin, lambda y: y * x.sum(), jnp.flip]
        switched = [lax.switch(index, choices, x) for index in indices]
        return switched, lax.cond(indices[0] < 0, lambda: (x, 1), lambda: (-x, 2))

    return apply, (np.int32([-1, 1, 2, 7]), normal(6))


@program
def nested_loops():
    def collatz(start):
        def step(state):
            number, count = state
            return lax.cond(number % 2 == 0, lambda: number // 2, lambda: 3 * number + 1), count + 1

        return lax.while_loop(lambda state: state[0] > 1, step, (start, 0))[1]

    return lambda starts: (lax.map(collatz, starts), jax.vmap(collatz)(starts)), (
        np.int32([1, 6, 27]),
    )


@program
def composites_and_marks():
    @functools.partial(lax.composite, name="example.scaled_square")
    def scaled_square(x, *, factor):
        return factor * jnp.square(x)

    def apply(x):
        mesh = jax.make_mesh((1,), ("x",), axis_types=(jax.sharding.AxisType.Auto,))
        x = lax.with_sharding_constraint(x, jax.NamedSharding(mesh, jax.P("x")))
        total = jax.shard_map(
            lambda y: lax.psum(y, "x"), mesh=mesh, in_specs=jax.P("x"), out_specs=jax.P()
        )
        return scaled_square(lax.optimization_barrier(x), factor=3.0), total(x)

    return apply, (normal(4, 3),)


# ---- Random numbers ----


@program
def random_numbers():
    def apply(seed):
        keys = jax.random.split(jax.random.key(seed), 4)
        return (
            jax.random.bits(keys[0], (5, 7), np.uint32),
            jax.random.normal(keys[1], (300,), np.float32),
            jax.random.categorical(keys[2], jnp.arange(6, dtype=np.float32), shape=(40,)),
            jax.random.permutation(keys[3], 100),
        )

    return apply, (np.uint32(7),)


@program
def bit_generators():
    def apply(state):
        kinds = [(np.uint32, (3, 5)), (np.uint64, (7,)), (np.uint8, (6,)), (np.uint16, ())]
        philox = [lax.rng_bit_generator(state, shape, dtype) for dtype, shape in kinds]
        threefry = lax.RandomAlgorithm.RNG_THREE_FRY
        return philox, lax.rng_bit_generator(state, (10,), np.uint32, threefry)

    return apply, (np.uint64([0x123456789ABCDEF0, 2**64 - 2]),)


# ---- Linear algebra ----


def definite(*shape, dtype):
    a = normal(*shape, dtype=dtype, scale=shape[-1] ** -0.5)
    return a @ a.mT + np.eye(shape[-1], dtype=dtype)


@with_gradient
def cholesky():
    return jnp.linalg.cholesky, (definite(3, 9, 9, dtype=np.float32),)


@with_gradient
def solve():
    a = normal(2, 7, 7, dtype=np.float64)
    return jnp.linalg.solve, (a, normal(2, 7, 3, dtype=np.float64))


@program
def factorizations():
    def apply(a, b, tall, singular):
        solves = [
            lax.linalg.triangular_solve(
                a,
                b if left else b.T,
                left_side=left,
                lower=lower,
                transpose_a=flip,
                unit_diagonal=flip != lower,
            )
            for left in (False, True)
            for lower in (False, True)
            for flip in (False, True)
        ]
        factors = [lax.linalg.lu(matrix) for matrix in (tall, tall.T, singular)]
        return solves, factors, linalg.cholesky(a), jnp.linalg.cholesky(-a), jnp.linalg.inv(a)

    a = definite(75, 75, dtype=np.float64)
    matrices = normal(75, 70, dtype=np.float64), normal(90, 41, dtype=np.float64)
    return apply, (a, *matrices, np.float64([[0, 1, 2], [0, 2, 4], [0, 4, 8]]))


# ---- Indexing, sorting and windows ----


@program
def indexing():
    def apply(x, rows, columns):
        updates = x[rows % 40]
        return (
            x[rows],
            x[:, columns],
            x[rows, columns],
            x.T[columns, ::-2],
            x.at[rows].get(mode="fill", fill_value=-1),
            jnp.take_along_axis(x, jnp.argsort(x, 1)[:, :5], 1),
            jax.vmap(lambda i, j: lax.dynamic_slice(x, (i, j), (3, 9)))(rows, columns),
            x.at[rows].add(updates),
            x.at[rows].max(updates),
            x.at[rows, columns].subtract(1),
            x.at[:, columns].multiply(1.01),
            x.at[3:30:2, 5:].set(7),
            x.at[rows % 40].apply(lambda y: y * 0.5 + 1),
            jax.vmap(lambda row, i: row.at[i].set(0))(x, columns[:40]),
            jnp.bincount(rows, length=30),
        )

    return apply, (normal(40, 300), integers(-45, 45, 600), integers(0, 300, 600))


def with_edge_cases(x):
    x = x.copy()
    x.flat[3::11] = np.resize([np.nan, -np.inf, 0.0, -0.0, np.inf, 1.0], x.flat[3::11].size)
    return x


@program
def sorting():
    def apply(x, wide, small):
        return (
            [jnp.argsort(x, axis) for axis in (0, 1)],
            jnp.sort(x.astype(jnp.bfloat16), descending=True),
            jnp.argsort(wide),
            lax.sort((small, x, small > 0), num_keys=2),
            [lax.top_k(y, k) for y, k in ((x, 5), (x, 500), (small, 3), (wide, 4))],
            lax.approx_min_k(jnp.nan_to_num(x) + np.float32(1), 1)[0],
        )

    x = with_edge_cases(normal(5, 700))
    return apply, (
        x,
        with_edge_cases(normal(130, dtype=np.float64)),
        integers(-3, 3, 5, 700, dtype=np.int8),
    )


@program
def extremes():
    def apply(*arrays):
        return [
            find(x, axis) for x in arrays for axis in (0, 1) for find in (jnp.argmax, jnp.argmin)
        ]

    late = normal(3, 2500)
    late[1, 2400] = np.nan
    small = integers(0, 3, 200, 9, dtype=np.uint8)
    return apply, (late, with_edge_cases(normal(70, 6, dtype=np.float16)), small, small > 1)


@program
def reductions_by_regions():
    def keep_last_greatest(a, b):
        wins = (b[0] > a[0]) | ((b[0] == a[0]) & (b[1] > a[1]))
        return jnp.where(wins, b[0], a[0]), jnp.where(wins, b[1], a[1])

    def apply(x, numbers):
        places = lax.broadcasted_iota(np.int32, numbers.shape, 1)
        start = (np.int32(-99), np.int32(-1))
        return (
            [
                lax.reduce((numbers, places), start, keep_last_greatest, axes)
                for axes in ((0,), (1,), (0, 1))
            ],
            lax.reduce(x, np.float32(-np.inf), jnp.logaddexp, (1,)),
            lax.reduce_window(
                x, np.float32(0), jnp.hypot, (2, 3), (1, 2), ((1, 0), (2, 2)), (2, 1), (1, 3)
            ),
        )

    return apply, (normal(4, 1500), integers(-50, 50, 3, 5003))


@program
def running_totals():
    def apply(x, numbers):
        scans = (lax.cumsum, lax.cummax, lax.cumlogsumexp)
        floats = [
            f(x, axis, reverse)
            for f in scans
            for axis, reverse in ((0, True), (1, False), (2, True))
        ]
        return floats, lax.cumprod(numbers, 0), lax.cumsum(numbers.astype(np.int64))

    return apply, (
        normal(35, 3, 40, dtype=np.float64),
        integers(1, 4, 100, dtype=np.uint16) * 2 + 1,
    )


# ---- Elements ----


@program
def special_functions():
    def apply(*pairs):
        return [
            (
                lax.lgamma(x),
                lax.digamma(x),
                lax.erf_inv(unit),
                special.i1e(x * 3),
                special.zeta(abs(x) % 20 + 1.5, unit + 1.5),
                special.polygamma(np.arange(x.size) % 4, abs(x) + 0.1),
            )
            for x, unit in pairs
        ]

    x = np.concatenate([np.arange(-6.1, 9, 0.2), [0.0, -2.0, 1e4, np.nan]])
    unit = np.concatenate([np.linspace(-1, 1, x.size - 4), [1e-20, 1 - 2**-20, 2**-50 - 1, np.nan]])
    return apply, ((x, unit), (np.float32(x), np.float32(unit)))


@program
def bit_manipulation():
    def apply(x, toward, *factors):
        formats = ((5, 10), (8, 7), (4, 3), (8, 23), (2, 1))
        rounded = [lax.reduce_precision(x, *format) for format in formats]
        moved = [lax.nextafter(x.astype(t), toward.astype(t)) for t in (np.float32, np.float64)]
        exact = [jnp.nan_to_num(y, nan=5).view(f"u{y.itemsize}") for y in rounded + moved]
        return exact, [lax.mulhi(a, a[::-1]) for a in factors]

    x = with_edge_cases(normal(200) ** 9)
    bits = integers(-(2**63), 2**63, 50, dtype=np.int64)
    return apply, (
        x,
        with_edge_cases(normal(201))[1:],
        *(bits.view(t) for t in ("i1", "u2", "i4", "i8", "u8")),
    )
