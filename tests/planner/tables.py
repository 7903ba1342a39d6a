"""Rows for files of jobs and demand. Times are hours from a Monday."""

from datetime import UTC, datetime, timedelta

MONDAY = datetime(2026, 3, 2, tzinfo=UTC)
WEEK = 7 * 24
JOBS = "submit,duration,gpus"
DEMAND = "time,gpus"


def at(hours):
    return (MONDAY + timedelta(hours=hours)).isoformat()


def job(hour, hours, gpus, *more):
    return at(hour), round(hours * 3600), gpus, *more


def hourly(gpus_at, hours=WEEK, first=0):
    return [(at(hour), gpus_at(hour)) for hour in range(first, first + hours)]


def by_day(hour):
    return 16 if 8 <= hour % 24 < 20 else 0


def by_night(hour):
    return 16 - by_day(hour)
