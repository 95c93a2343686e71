"""The package as a guest in a process: signals, threads, forks, memory and exit."""

import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import ROOT, hub_model
from python_package import FOLDER, run_script, tv

# Counts up to its input, and so never ends for a negative one.
LOOP = """
func.func @main(%limit: tensor<i64>) -> tensor<i64> {
  %zero = stablehlo.constant dense<0> : tensor<i64>
  %one = stablehlo.constant dense<1> : tensor<i64>
  %last = stablehlo.while(%i = %zero) : tensor<i64>
  cond {
    %goes_on = stablehlo.compare NE, %i, %limit : (tensor<i64>, tensor<i64>) -> tensor<i1>
    stablehlo.return %goes_on : tensor<i1>
  } do {
    %next = stablehlo.add %i, %one : tensor<i64>
    stablehlo.return %next : tensor<i64>
  }
  return %last : tensor<i64>
}
"""

# The signal comes from a Python thread, which runs only if the call has released the GIL.
INTERRUPT = """
import os, signal, threading
signal.signal(signal.SIGINT, signal.default_int_handler)

def interrupt(call):
    threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        call()
    except KeyboardInterrupt:
        print("interrupted")
"""


def test_ctrl_c_ends_an_endless_graph_and_leaves_it_usable(tmp_path):
    (tmp_path / "loop.mlir").write_text(LOOP)
    script = "graph = tv.load(sys.argv[1]); graph(1); interrupt(lambda: graph(-1)); print(graph(5))"
    assert run_script(INTERRUPT + script, tmp_path / "loop.mlir") == "interrupted\n5\n"


def test_ctrl_c_leaves_a_kernel_behind_and_python_can_still_exit():
    script = """
tv.configure(threads=1)
operands = [np.ones((1000, 1000))] * 6
interrupt(lambda: tv.einsum("ij,jk,kl,li,ik,jl->", *operands))
"""
    assert run_script(INTERRUPT + script) == "interrupted\n"


def test_ctrl_c_loses_no_lazy_tensor():
    script = """
tv.configure(threads=1)
x = eye = tv.tensor(np.eye(1000))
for _ in range(8):
    x = x @ eye
interrupt(x.numpy)
print(x.sum().item())
"""
    assert run_script(INTERRUPT + script) == "interrupted\n1000.0\n"


@pytest.mark.full
def test_ctrl_c_ends_a_prefill_and_a_batch_of_embeddings():
    script = """
model = tv.LanguageModel(sys.argv[1], quant="q8_0")
answer = model.generate([5] * 8000)
interrupt(answer.text)
print(answer.tokens, model.generate("One, two,", temperature=0, max_tokens=1).text())
encoder = tv.Encoder("sentence-transformers/all-MiniLM-L6-v2")
interrupt(lambda: encoder.embed(["word " * 200] * 3000))
"""
    printed = run_script(INTERRUPT + script, hub_model("HuggingFaceTB/SmolLM2-135M-Instruct"))
    assert printed == "interrupted\n[]  three\ninterrupted\n"


def test_threads_share_tensors_and_graphs():
    base = tv.tensor(np.arange(40_000).reshape(200, 200))
    graph = tv.capture(lambda x: (x * 2).sum(), base)

    def work(start):
        x = base + start
        for _ in range(40):
            x = (x + 1).T
            x.numpy()
        return x, int(graph(x))

    with ThreadPoolExecutor(4) as threads:
        for start, (x, total) in enumerate(threads.map(work, range(12))):
            assert total == 2 * int(x.sum()) == 2 * (sum(range(40_000)) + 40_000 * (start + 40))


def test_a_forked_child_starts_afresh_and_is_told_about_older_objects():
    script = """
        import os, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        tv.configure(threads=3)
        x = tv.tensor(np.ones((500, 500))) * 2
        graph, view = tv.capture(lambda x: x @ x, x), x.numpy()
        graph(x)
        if os.fork() == 0:
            for call in lambda: graph(view), x.numpy, lambda: x + 1:
                try:
                    call()
                except RuntimeError as error:
                    print("forked" in str(error))
            print((tv.tensor(view) @ view).max().item(), tv.runtime_info().threads)
        else:
            print(os.wait()[1], graph(x).max())
    """
    assert run_script(script) == "True\nTrue\nTrue\n2000.0 3\n0 2000.0\n"


def test_nothing_leaks():
    script = """
        import ctypes, gc, scipy.sparse

        class Heap(ctypes.Structure):
            _fields_ = [("counts", ctypes.c_size_t * 10)]

        def in_use():
            gc.collect()
            describe = ctypes.CDLL(None).mallinfo2
            describe.restype = Heap
            counts = describe().counts
            return counts[4] + counts[7] + 32 * sys.getallocatedblocks()

        x, a = np.ones((4, 4), np.float32), scipy.sparse.eye_array(4, format="csr")
        tokenizer = tv.Tokenizer(sys.argv[1])

        def work():
            t = tv.from_dlpack(x.T) * 2 + x
            np.from_dlpack(t[1:, [0]]), t.__dlpack__(), (tv.tensor(a) @ a).scipy()
            tv.capture(lambda p, q: (p @ q, p), x, x).bind({1: x})(t)
            tv.einsum("ij,jk->ik", a, a), tokenizer.decode(tokenizer.encode("Some text"))
            for mistake in lambda: t + x[:3], lambda: tv.load("none"), lambda: tv.einsum("i", a):
                try:
                    mistake()
                except tv.Error:
                    pass

        sizes = []
        for _ in range(4):
            for _ in range(100):
                work()
            sizes.append(in_use())
        print(min(after - before for before, after in zip(sizes, sizes[1:])) / 100)
    """
    # The smallest allocation takes 32 bytes.
    assert float(run_script(script, hub_model("HuggingFaceTB/SmolLM2-135M-Instruct"))) < 16


def test_tensors_outlive_a_change_of_runtime():
    script = """
        old = tv.tensor([1, 2]) * 2
        tv.configure(threads=1, cache=False)
        print((old + 1).tolist(), tv.runtime_info().threads)
    """
    assert run_script(script) == "[3, 5] 1\n"
    with pytest.raises(tv.OutOfRangeError, match="threads"):
        tv.configure(threads=10**6)


def test_the_stub_lists_the_functions_of_the_module():
    stub = (ROOT / "python" / "trivet" / "_native.pyi").read_text()
    functions = {name for name in vars(tv._native) if name[0].islower()}
    assert set(re.findall(r"^def (\w+)", stub, re.MULTILINE)) == functions


def test_the_module_exports_only_its_entry_point():
    module = FOLDER / "trivet" / "_native.abi3.so"
    listing = subprocess.check_output(["nm", "--dynamic", "--defined-only", module], text=True)
    assert listing.split()[2::3] == ["PyInit__native"]
