import pytest

from tests.pipeline.harness import Workshop, free_port


@pytest.mark.parametrize(
    ("address", "message"),
    [("127.0.0.1:{}", "Connection refused"), ("http://127.0.0.1:{}", "pipeline.submit ray")],
)
def test_an_address_that_is_no_cluster_is_refused(tmp_path, address, message):
    assert message in Workshop(tmp_path).run("--address", address.format(free_port()), status=2)
