"""Reads /metrics as Prometheus does."""

from prometheus_client.parser import text_string_to_metric_families


def scrape(api, name, label):
    """The samples of one metric, by the value of one of their labels."""
    families = text_string_to_metric_families(api.send("/metrics").body.decode())
    samples = [sample for family in families for sample in family.samples if sample.name == name]
    found = {sample.labels.get(label): sample for sample in samples}
    assert len(found) == len(samples), "a series is repeated"
    return found
