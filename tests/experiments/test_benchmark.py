import benchmark


def test_a_child_process_describes_the_machine(monkeypatch):
    monkeypatch.setattr(benchmark.metadata, "version", lambda name: "1.0")
    machine = benchmark.describe_machine()
    assert machine["cores"] >= 1
    assert {"jax", "torch"} <= machine["versions"].keys()
