import pytest

from tests.deep.stand_in_gpu import stand_in_gpu


@pytest.fixture(params=["stand-in", pytest.param("cuda", marks=pytest.mark.cuda)])
def gpu(request):
    """The name of a device other than the host: a stand-in, and CUDA where there is one."""
    if request.param == "cuda":
        yield "cuda:0"
        return
    with stand_in_gpu() as device:
        yield str(device)
