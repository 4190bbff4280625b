import pytest

from sp.params import describing, values


@pytest.fixture(autouse=True)
def own_parameters():
    yield
    for kept in (values.lasting, values.adopted, values.secrets, values.secret_names):
        kept.clear()
    describing._ever_declared.clear()
