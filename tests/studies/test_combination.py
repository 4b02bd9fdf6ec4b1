from htkav.studies.combination import simulate_mean_shift, simulate_mismatch


def test_known_mismatch_lowers_product_rule_error():
    errors = simulate_mean_shift(20_000)
    assert errors["product, mismatch known"]["10"] < errors["product"]["10"] - 5
    assert errors["one domain, test models"]["1"] < errors["one domain, training models"]["1"]


def test_rules_rank_as_in_the_thesis_under_mismatch():
    errors, _ = simulate_mismatch(10_000)
    for prior in ("0.2", "0.5", "0.8"):
        rule_errors = {name: series[prior] for name, series in errors.items()}
        min_domain_error = min(rule_errors["domain 1"], rule_errors["domain 2"])
        assert (
            rule_errors["error-free product"] - 0.5
            <= rule_errors["weighted-sum"]
            <= rule_errors["weighted-product"]
            <= min_domain_error
        )
        assert rule_errors["sum"] < rule_errors["product"] > min_domain_error
