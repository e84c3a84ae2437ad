from datetime import datetime, timedelta

import pytest

from capture_app.api import list_takes
from capture_app.schema.take import Take
from drivers.errors import UserError


@pytest.mark.parametrize("form", [datetime.date, datetime.isoformat, lambda day: day, lambda day: f"{day:%Y-%m-%d}"])
def test_days_may_be_dates_times_or_text(take, form):
    started = Take.of(take).started
    assert len(list_takes(take.parent, since=form(started), until=form(started))) == 1
    assert not list_takes(take.parent, since=form(started + timedelta(days=1)))


@pytest.mark.parametrize("day", ["01/02/2027", 2027])
def test_what_is_no_day_is_refused(take, day):
    with pytest.raises(UserError, match="must be a date"):
        list_takes(take.parent, until=day)
