import pytest


@pytest.fixture(params=[True, False], ids=["reader", "from_file | decode"])
def joined(request):
    """Whether the reader decodes, or a step after `from_file` does."""
    return request.param
