from tests.session.cluster.conftest import machines, serial  # noqa: F401
