import pytest
import torch
from torch.nn import functional

from lubench.base import products

LAYOUTS = {
    "dense": lambda tensor: tensor,
    "transposed": lambda tensor: tensor.transpose(0, -1).contiguous().transpose(0, -1),
    "with gaps": lambda tensor: torch.stack([tensor, tensor], -1)[..., 0],
    "sliced": lambda tensor: functional.pad(tensor, (1, 1))[..., 1:-1],
}


@pytest.fixture(params=[False, True], ids=["stock", "onednn"], autouse=True)
def library(request, monkeypatch):
    if request.param and not torch.backends.mkldnn.is_available():
        pytest.skip("this torch has no oneDNN")
    monkeypatch.setattr(products, "_onednn_is_faster", lambda: request.param)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("rows", [(300,), (3, 100), (2,), ()])
@pytest.mark.parametrize("with_bias", [False, True])
def test_values_and_gradients_are_those_of_torch_in_float64(layout, rows, with_bias):
    torch.manual_seed(0)
    shapes = [(*rows, 130), (129, 130), (129,)][: 2 + with_bias]
    ours = [LAYOUTS[layout](torch.randn(shape)).requires_grad_() for shape in shapes]
    exact = [tensor.detach().double().requires_grad_() for tensor in ours]
    grad = LAYOUTS[layout](torch.randn(*rows, 129))

    output, expected = products.linear(*ours), functional.linear(*exact)
    found = [output, *torch.autograd.grad(output, ours, grad)]
    wanted = [expected, *torch.autograd.grad(expected, exact, grad.double())]
    for value, truth in zip(found, wanted, strict=True):
        torch.testing.assert_close(value, truth.float(), atol=1e-4, rtol=1e-5)
    with torch.inference_mode():
        torch.testing.assert_close(products.linear(*ours), expected.float(), atol=1e-4, rtol=1e-5)


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_other_precisions_are_left_to_torch(dtype):
    x, weight = torch.randn(300, 130, dtype=dtype), torch.randn(129, 130, dtype=dtype)
    assert torch.equal(products.linear(x, weight), functional.linear(x, weight))
