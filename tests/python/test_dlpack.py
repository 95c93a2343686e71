"""Memory that is shared with NumPy, PyTorch and JAX."""

import gc
import weakref

import numpy as np
import pytest
from harness import oracle
from python_package import tv

torch = oracle("torch")
jax = oracle("jax")

DTYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float32 float64"


def address(array):
    return array.__array_interface__["data"][0]


@pytest.mark.parametrize("name", DTYPES.split())
def test_every_type_goes_through_pytorch_and_back_without_a_copy(name):
    source = torch.arange(6).reshape(2, 3).to(getattr(torch, name))
    shared = tv.from_dlpack(source)
    back = torch.from_dlpack(shared)
    assert shared.dtype.name == name and shared.tolist() == source.tolist()
    assert (back.data_ptr(), back.dtype, back.shape) == (source.data_ptr(), source.dtype, (2, 3))


def test_results_reach_each_library_without_a_copy():
    result = tv.tensor(np.arange(64, dtype=np.float32)) * 2
    views = np.from_dlpack(result), torch.from_dlpack(result), jax.numpy.from_dlpack(result)
    addresses = address(views[0]), views[1].data_ptr(), views[2].unsafe_buffer_pointer()
    assert set(addresses) == {address(result.numpy())}
    assert not views[0].flags.writeable

    copy = np.from_dlpack(result, copy=True)
    assert copy.flags.writeable and address(copy) != addresses[0]

    # The last use of a tensor may overwrite it, but not while it is lent.
    result = result + 1
    assert result.tolist() == list(range(1, 128, 2))
    assert [view.tolist() for view in views] == [list(range(0, 128, 2))] * 3


def test_read_only_arrays_are_shared_and_never_written():
    from_jax, frozen = jax.numpy.arange(16.0), np.arange(16.0)
    frozen.flags.writeable = False
    assert address(tv.from_dlpack(from_jax).numpy()) == from_jax.unsafe_buffer_pointer()
    assert address(tv.from_dlpack(frozen).numpy()) == address(frozen)
    for source in from_jax, frozen:
        assert (tv.from_dlpack(source) + 1).tolist() == list(range(1, 17))
        assert source.tolist() == list(range(16))


def test_other_layouts_are_copied():
    block, tensor = np.arange(60.0).reshape(3, 4, 5), torch.arange(60.0).reshape(3, 4, 5)
    misaligned = np.frombuffer(b"\0" + block.tobytes(), offset=1)
    for source in [
        *(block.T, block[::-1, ::2], block[:, :0], block[1, 2, 3, ...], block.astype(">f4")),
        *(np.broadcast_to(block[0, 0], (2, 5)), misaligned),
        *(tensor.permute(2, 0, 1), tensor[1:, 1:3], tensor[0, 0].expand(2, 5), tensor[:0]),
    ]:
        found = tv.from_dlpack(source)
        assert (found.shape, found.tolist()) == (tuple(source.shape), source.tolist())


@pytest.mark.parametrize("lend", [lambda x: x, torch.from_numpy])
def test_the_owner_lives_exactly_as_long_as_it_is_needed(lend):
    source = np.arange(5.0)
    watched = weakref.ref(source)
    shared = tv.from_dlpack(lend(source))
    unused, consumer, total = shared.__dlpack__(), torch.from_dlpack(shared), shared.sum()
    del source, shared
    assert float(total) == 10
    del unused
    assert watched() is not None and consumer.tolist() == [0, 1, 2, 3, 4]
    del consumer
    gc.collect()
    assert watched() is None


def test_what_cannot_be_shared_is_refused():
    with pytest.raises(TypeError, match="code 5 with 64 bits"):
        tv.from_dlpack(torch.ones(2, dtype=torch.complex64))
    with pytest.raises(TypeError, match="list does not support DLPack"):
        tv.from_dlpack([1])
    with pytest.raises(BufferError, match="CPU"):
        tv.tensor([1]).__dlpack__(dl_device=(2, 0))
