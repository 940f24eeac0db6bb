import pytest

from memoryd.model.search.dates import Period, periods


@pytest.mark.parametrize(
    ("query", "named"),
    [
        ("on the 3rd of March, 2024", [(2024, 3, 3)]),
        ("on March 3, 2024?", [(2024, 3, 3)]),
        ("2024-03-03", [(2024, 3, 3)]),
        ("in March 2024", [(2024, 3, 0)]),
        ("in May or in 2019", [(0, 5, 0), (2019, 0, 0)]),
        ("May I see ticket 20245, marching?", []),
    ],
)
def test_dates_are_read_from_a_query(query, named):
    assert periods(query) == named


def test_a_period_may_be_told_of_for_a_week():
    days = "2023-12-29", "2023-12-30", "2024-01-06", "2024-01-07", "0001-01-01"
    assert [day for day in days if Period(0, 12, 30).may_be_told(day)] == list(days[1:3])
    assert not Period(2023, 2, 31).may_be_told("2023-03-03")
