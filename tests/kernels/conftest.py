import pytest

from rbbm import _core


@pytest.fixture(scope="module", params=_core.instruction_sets())
def instruction_set(request):
    """Each that this CPU has."""
    before = _core.instruction_set()
    _core.use_instruction_set(request.param)
    yield
    _core.use_instruction_set(before)
