"""Round trips to PostgreSQL, which dominate a request's latency when the database is remote."""

from tests.support.round_trips import count_round_trips


def test_round_trip_counts_match_the_documentation(postgres, tmp_path):
    assert count_round_trips(tmp_path, postgres.create_database()) == {"get": 2, "list": 2, "create": 4, "update": 4}
