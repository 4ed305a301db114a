import pytest

from bagwise._runtime.devices import computing_on

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(
    not hasattr(torch.backends, "fp32_precision"), reason="this torch has no fp32_precision"
)


def precisions():
    return [torch.backends.cuda.matmul.fp32_precision, torch.backends.mkldnn.matmul.fp32_precision]


@pytest.fixture(autouse=True)
def defaults_afterwards():
    yield
    torch.set_float32_matmul_precision("highest")
    for each in (torch.backends, torch.backends.cuda.matmul, torch.backends.mkldnn.matmul):
        each.fp32_precision = "none"


@pytest.mark.parametrize(
    "lower",
    [
        lambda: torch.set_float32_matmul_precision("medium"),
        lambda: setattr(torch.backends.cuda.matmul, "allow_tf32", True),
        lambda: setattr(torch.backends.cuda.matmul, "fp32_precision", "tf32"),
        lambda: setattr(torch.backends, "fp32_precision", "tf32"),
    ],
)
def test_our_products_keep_every_digit_and_the_programs_setting_comes_back(lower):
    lower()
    before = precisions()
    with pytest.raises(KeyError), computing_on("cpu"):
        raise KeyError(inside := precisions())
    assert inside == ["ieee", "ieee"]
    assert precisions() == before != inside


def test_a_backend_still_follows_the_general_setting_afterwards():
    torch.backends.fp32_precision = "tf32"
    with computing_on("cpu"):
        pass
    torch.backends.fp32_precision = "ieee"
    assert precisions() == ["ieee", "ieee"]
