"""Reading a server's gauges."""

from prometheus_client.parser import text_string_to_metric_families


def get_gauges(account, name):
    """The values of a gauge by kind of operation."""
    families = text_string_to_metric_families(account.server.get("/metrics", account.token).text)
    return {
        sample.labels["kind"]: sample.value for family in families if family.name == name for sample in family.samples
    }
