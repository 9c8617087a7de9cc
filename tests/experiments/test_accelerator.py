import accelerator
import pytest
from benchmarking import launches, tables
from helpers import read_json

HLO = """
%inner (a: f32[]) -> f32[] {
  %x = f32[] fusion(%a), kind=kLoop
  %y = f32[] custom-call(%x)
}

%outer (a: f32[]) -> f32[] {
  %x = f32[] while(%a), condition=%c, body=%inner
  %y = f32[] while(%x), condition=%c, body=%inner, backend_config={"known_trip_count":{"n":"7"}}
}

ENTRY %main (a: f32[]) -> f32[] {
  %x = f32[] bitcast(%a)
  %y = f32[] copy(%x)
  %z = f32[] while(%y), condition=%c, body=%outer, backend_config={"known_trip_count":{"n":"3"}}
}
"""


def test_launches_multiply_through_loops():
    assert launches.count(HLO) == {"kernels": 1 + 3 * 16, "iterations": 3 * 8, "host_loops": 3}


@pytest.mark.slow
def test_the_rehearsal_fills_a_result_file(real_mnist, tmp_path):
    accelerator.main(["--rehearse", "--out", str(tmp_path / "result.json")])
    report = read_json(tmp_path / "result.json")
    assert all(0 < row["gradient_error"] < 1e-3 for row in report["agreement"])
    text = tables.accelerator(report)
    assert all(word in text for word in ("fused", "float32", "pytorch", "Test accuracy"))
