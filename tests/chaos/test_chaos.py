from tests.chaos.run import chaos


def test_no_line_is_lost_mixed_up_or_kept_after_its_erasure(tmp_path):
    counts = chaos(tmp_path, seed=1, steps=600)
    exercised = {"erasures", "kills in requests", "lapses", "reused homes", "damaged catalogs"}
    exercised |= {"approvals", "rejections", "reverts", "lines blamed"}
    assert counts["acknowledged"] > 100
    assert exercised <= counts.keys()
