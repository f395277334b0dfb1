"""Find the first working day after a date, with or without the network."""

import json
import sys
import urllib.request
from datetime import date, timedelta
from pathlib import Path

CALENDAR = "https://calendar.example.com/holidays.json"
BUNDLED = Path(__file__).parent.parent / "references" / "holidays.json"
SATURDAY = 5


def holidays() -> tuple[str, list[str]]:
    try:
        with urllib.request.urlopen(CALENDAR, timeout=10) as response:
            return "online", json.load(response)
    except OSError as error:
        print(f"the calendar is out of reach ({error}), so the bundled list is used")
        return "bundled", json.loads(BUNDLED.read_text(encoding="utf-8"))


def main(after: date, target: Path) -> None:
    source, closed = holidays()
    day = after + timedelta(days=1)
    while day.weekday() >= SATURDAY or day.isoformat() in closed:
        day += timedelta(days=1)
    target.write_text(json.dumps({"workday": day.isoformat(), "source": source}) + "\n", encoding="utf-8")
    print(day.isoformat())


if __name__ == "__main__":
    main(date.fromisoformat(sys.argv[1]), Path(sys.argv[2]))
